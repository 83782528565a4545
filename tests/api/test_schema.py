import io

from django.core.management import call_command
from django.urls import get_resolver
from rest_framework.serializers import ModelSerializer

from controlplane.encryption import EncryptedTextField
from provisioning.workflows import WORKFLOWS


def test_the_schema_is_valid_and_made_without_warnings():
    call_command("spectacular", "--validate", "--fail-on-warn", stdout=io.StringIO())


def test_it_holds_each_workflows_parameters(api):
    schemas = api.get("schema/")["components"]["schemas"]
    request = schemas["RunRequestRequest"]["properties"]
    assert request["workflow"]["enum"] == sorted(WORKFLOWS)
    referred = [schemas[choice["$ref"].rpartition("/")[2]] for choice in request["params"]["anyOf"]]
    listed = [workflow["params"] for workflow in api.get("workflows/")["results"]]
    assert [list(one["properties"]) for one in referred] == [list(one["properties"]) for one in listed]
    assert schemas["JoinParams"]["properties"]["mode"]["enum"] == ["plain", "edge", "cloud", None]


def test_it_shows_secrets_only_in_requests(api):
    schemas, secrets = (
        api.get("schema/")["components"]["schemas"],
        {"private_key", "password", "sudo_password"},
    )
    assert schemas["CredentialRequest"]["properties"].keys() >= secrets
    assert not schemas["Credential"]["properties"].keys() & secrets


def test_no_serializer_gives_out_an_encrypted_field():
    def family(kind):
        return [kind, *(one for child in kind.__subclasses__() for one in family(child))]

    get_resolver().check()  # imports them all
    ours = [kind for kind in family(ModelSerializer) if hasattr(kind, "Meta")]
    encrypted = [
        (kind.__name__, field.name, kind().fields.get(field.name))
        for kind in ours
        for field in kind.Meta.model._meta.fields
        if isinstance(field, EncryptedTextField)
    ]
    shown = {(kind, name) for kind, name, field in encrypted if field and not field.write_only}
    assert shown == {("TriggerSerializer", "secret"), ("SubscriptionSerializer", "secret")}  # when it is new
