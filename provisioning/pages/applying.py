"""The page that plans a fleet file."""

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from controlplane.accounts.actor import Actor
from controlplane.pages.forms import PageForm, render_form
from nodes.imports.limits import MAX_BYTES, require_size
from provisioning.fleet import actions
from provisioning.pages import schema_fields
from provisioning.pages.offers import PARAM


class SeveralFiles(forms.FileInput):
    allow_multiple_selected = True


class ApplyForm(PageForm):
    file = forms.Field(
        widget=SeveralFiles({"data-max-bytes": MAX_BYTES}),
        help_text="Choose the file, or all files of its folder. Up to 20 MiB in total.",
    )
    folded = {"More parameters": (f"{PARAM}max_removals", f"{PARAM}timeout")}

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request, files=request.FILES or None)
        self.fields |= {
            PARAM + name: one for name, one in schema_fields.fields_for(actions.APPLY.schema()).items()
        }


def form_page(request: HttpRequest) -> HttpResponse:
    form = ApplyForm(request)
    if form.is_valid():
        given = {
            name.removeprefix(PARAM): value for name, value in form.cleaned_data.items() if value is not None
        }
        with form.showing_refusal():
            require_size(sum(upload.size for upload in given["file"]))
            files = [(upload.name, upload.read()) for upload in given.pop("file")]
            return redirect("run", actions.apply(files, given, actor=Actor.of(request), plan=True).pk)
    return render_form(request, "runs/apply.html", form, workflow=actions.APPLY)
