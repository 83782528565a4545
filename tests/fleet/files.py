"""Writing fleet files and sending them, as a script does."""

import requests
import yaml
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client


def text(**parts):
    return yaml.safe_dump({"kind": "NodeyardInventory", **parts, "version": 1}, sort_keys=False)


def send(api, files, status=202, **form):
    """`files` is one file's text, or the texts by name. A `LocalApi` has no URL of a server."""
    files = files if isinstance(files, dict) else {"fleet.yaml": files}
    files = {name: one.encode() if isinstance(one, str) else one for name, one in files.items()}
    url, headers = f"{api.url}applies/", {"Authorization": f"Bearer {api.token}"}
    if url.startswith("http"):
        uploads = [("file", one) for one in files.items()]
        response = requests.post(url, data=form, files=uploads, headers=headers, timeout=60)
    else:
        response = Client().post(
            url, {"file": [SimpleUploadedFile(*one) for one in files.items()], **form}, headers=headers
        )
    assert response.status_code == status, response.text
    return response.json()


def planned(api, file, **form):
    return api.finish(send(api, file, plan=True, **form)["id"], seconds=600)
