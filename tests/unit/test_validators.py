import pytest
from django.apps import apps
from django.core.exceptions import ValidationError
from django.db.models import JSONField

from nodes import validators

NEVER = ["a b", "a\n", "a;b", "$(id)", "`id`", "a'b", 'a"b', "a\0", "é", "\N{KELVIN SIGN}", "{{a}}", "a|b"]
RULES = {
    "name": (["a", "Shop_7.east-1", "0"], ["", ".", "..", "-a", "a/b", "<b>"]),
    "kubernetes_name": (
        ["a", "ip-10-0-0-1.ec2.internal"],
        ["A", "a_b", "a-", "a..b", "a" * 64, "a." * 127 + "a"],
    ),
    "pool": (["default-edge", "a" * 63], ["Edge", "a." * 32 + "a"]),
    "username": (["root", "_svc", "ops@corp.example", "CORP\\ops"], ["", "-oProxyCommand", "a:b"]),
    "ip": (
        ["192.0.2.7", "2001:db8::7", "192.0.2.7,2001:db8::7", "2001:db8::7,192.0.2.7"],
        ["host", "192.0.2.256", "192.0.2.7/24", "fe80::1%eth0", "192.0.2.7,", "192.0.2.7,192.0.2.8"],
    ),
    "address": (
        ["192.0.2.7", "2001:db8::7", "Node-1.example", "node.example."],
        ["", "192.0.2", "0177.0.0.1", "root@host", "host:22", "ssh://host", "[::1]", "-host"],
    ),
    "version": (
        ["v1.7.0", "v1.8.0-rc.1"],
        ["1.7", "vv1.7.0", "v1.7", "v1.7.0/../x", "v\N{ARABIC-INDIC DIGIT ONE}.7.0"],
    ),
    "argument_value": (
        ["", "memory.available<5%,a=b", "aws:///eu-west-1a/i-0abc"],
        ["a\\b", "a" * 1025, 2, None],
    ),
    "labels": (
        [{}, {"rack": "a1", "example.com/Tier_1": ""}, {"node-role.kubernetes.io/gpu": "no"}],
        [
            *([], "a=b", {"a": 1}, {"a": None}, {"": "a"}, {"a/b/c": "d"}, {"UPPER.com/a": "b"}),
            *({"a": "b,c=d"}, {"a": "b" * 64}, {"a" * 64: "b"}, {".".join(["a" * 63] * 4) + "/a": "b"}),
            *({label: "x"} for label in validators.OPENYURT_LABELS),
            {f"a{number}": "" for number in range(validators.MAX_LABELS + 1)},
        ],
    ),
    "taints": (
        [[], ["gpu=true:NoSchedule", "gpu:NoExecute", "example.com/a=:PreferNoSchedule"]],
        [{}, "a:NoSchedule", ["a"], ["a:Never"], [":NoSchedule"], [1], ["a=1:NoExecute", "a=2:NoExecute"]],
    ),
    "kubelet_arguments": (
        [{"max-pods": "50", "node-name": "x"}],
        [{"--v": "2"}, {"v": 2}, {"kubeconfig": "/x"}, {"node_ip": "x"}, {"node-labels": "a=b"}],
    ),
    "hub_arguments": ([{"enable-dummy-if": "false"}], [{"server-addr": "x"}, {"working-mode": "edge"}]),
}
PLACES = {
    "labels": [lambda text: {text: "a"}, lambda text: {"a": text}],
    "taints": [lambda text: [f"{text}:NoSchedule"], lambda text: [f"a={text}:NoSchedule"]],
    "kubelet_arguments": [lambda text: {text: "a"}, lambda text: {"a": text}],
    "hub_arguments": [lambda text: {text: "a"}, lambda text: {"a": text}],
}


def accepted(rule, values):
    def accepts(value):
        try:
            getattr(validators, f"validate_{rule}")(value)
        except ValidationError:
            return False
        return True

    return [value for value in values if accepts(value)]


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_accepts_the_good_and_refuses_the_bad(rule):
    good, bad = RULES[rule]
    assert accepted(rule, good + bad) == good


@pytest.mark.parametrize("rule", RULES)
def test_nothing_that_could_become_shell_or_yaml_passes(rule):
    assert accepted(rule, [place(text) for text in NEVER for place in PLACES.get(rule, [str])]) == []


@pytest.mark.parametrize(
    ("text", "taint"),
    [
        ("gpu=true:NoSchedule", {"key": "gpu", "value": "true", "effect": "NoSchedule"}),
        ("example.com/gpu:NoExecute", {"key": "example.com/gpu", "effect": "NoExecute"}),
    ],
)
def test_taints_in_both_spellings(text, taint):
    assert validators.parse_taint(text) == taint
    assert validators.format_taint(taint) == text


def test_a_reserved_argument_says_where_to_set_it():
    with pytest.raises(ValidationError, match="set by the node's node_ip"):
        validators.validate_kubelet_arguments({"node-ip": "192.0.2.7"})


def test_every_optional_list_and_mapping_can_be_emptied():
    """Django skips the validators of an empty value, but the API does not."""
    fields = [field for model in apps.get_models() for field in model._meta.fields]
    optional = [
        field for field in fields if isinstance(field, JSONField) and field.blank and field.validators
    ]
    assert "networks" in {field.name for field in optional}
    for field in optional:
        for validate in field.validators:
            validate(field.get_default())
