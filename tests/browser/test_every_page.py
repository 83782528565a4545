"""What must hold on every page, checked on every route."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import resolve, reverse

from controlplane.accounts.actions import add_user
from controlplane.accounts.models import Role
from controlplane.audit.models import AuditEvent
from nodes.hardware.models import Hardware
from nodes.models import Cluster, Credential, EtcdCluster, EtcdMember, JumpHost, Node
from provisioning.engine.models import Run
from provisioning.webhooks.models import Trigger
from provisioning.workflows import WORKFLOWS
from tests.browser import etcd_samples, hardware_samples, samples
from tests.browser.samples import HOSTILE

ITEMS = {"credentials": "ops", "jump-hosts": "bastion", "clusters": "prod", "nodes": "web1", "stacks": "dc"}
ITEMS |= {"hardware": "m1", "templates": "mine", "triggers": "racks", "subscriptions": "chat"}
LISTS = ["/runs/", "/audit/", "/deliveries/", "/tinkerbell-workflows/", *(f"/{kind}/" for kind in ITEMS)]


class Site:
    """Every address, with runs of each sort behind them, and hostile text wherever a host could put it."""

    def __init__(self, inventory):
        failed = samples.start("join", "web1")
        samples.log(samples.begin_step(failed, "kubeadm-join", diff=HOSTILE, warning=HOSTILE), HOSTILE)
        samples.fail(failed, "kubeadm-join", HOSTILE, HOSTILE)
        plan = samples.start("reset", "web1", plan=True)
        samples.begin_step(plan, "drain", verdict="needed", diff=f"@@ -0,0 +1 @@\n+{HOSTILE}", title=HOSTILE)
        samples.end(plan, changed=True, notes=[HOSTILE])
        batch = samples.start("probe", "web1", "web2")
        batch.children.update(subject=HOSTILE, waiting_for=HOSTILE)
        facts = {"hostname": HOSTILE, "kubelet": HOSTILE, "addresses": [HOSTILE]}
        Node.objects.update(facts=facts, labels={"items": HOSTILE}, offered_host_key=samples.host_key())
        self._add_etcd(Cluster.objects.get())
        delivery = hardware_samples.fill(inventory)

        self.reads = ["/", *LISTS, "/tokens/", *(f"/{kind}/{name}/" for kind, name in ITEMS.items())]
        self.reads += [f"/runs/{run.pk}/" for run in (failed, plan, batch)]
        self.reads += ["/hardware/theirs/", "/templates/theirs/", "/nodes/web2/"]
        self.polls = [f"/runs/{run.pk}/updates/" for run in (failed, plan, batch)]
        self.forms = ["/runs/new/", f"/runs/{plan.pk}/start/"]
        self.forms += [f"/runs/new/?workflow={name}&nodes=web1" for name in WORKFLOWS]
        self.forms += ["/nodes/web1/host-key/", "/jump-hosts/bastion/host-key/"]
        for kind, name in ITEMS.items():
            self.forms += [f"/{kind}/-/add/", f"/{kind}/{name}/edit/", f"/{kind}/{name}/delete/"]
        self.forms += ["/triggers/racks/rotate/", "/triggers/racks/token/", "/subscriptions/chat/rotate/"]
        self.buttons = [f"/runs/{batch.pk}/{verb}/" for verb in ("cancel", "pause", "resume", "rollback")]
        self.buttons += ["/clusters/prod/kubeconfig/", "/stacks/dc/sync/", "/subscriptions/chat/test/"]
        self.buttons += [
            "/templates/theirs/text/",
            "/tinkerbell-workflows/w1/text/",
            f"/deliveries/{delivery.pk}/replay/",
        ]
        self.all = [*self.reads, *self.polls, *self.forms, *self.buttons, "/sign-out/"]

    def _add_etcd(self, cluster):
        lists = dict.fromkeys(("peer_urls", "client_urls", "alarms", "at_risk"), (HOSTILE, "https://["))
        texts = {"name": HOSTILE, "version": HOSTILE[:32], "setup": {"unit": HOSTILE, "data_dir": HOSTILE}}
        cluster.etcd_members.create(member_id="2f", healthy=True, node=Node.objects.get(name="web1"))
        EtcdMember.objects.update(**lists, **texts)
        servers = [{"node": HOSTILE, "endpoints": [HOSTILE], "members": ["1f", "2f", "gone"]}]
        EtcdCluster.objects.create(
            cluster=cluster,
            layout="external",
            virtual_ip=HOSTILE[:45],
            api_servers=servers,
            findings=[HOSTILE],
        )
        etcd_samples.snapshot(cluster, "prod-1", etcd_version=HOSTILE[:32])
        Cluster.objects.update(ca_certificate="a CA")


@pytest.fixture
def site(inventory):
    return Site(inventory)


def test_these_tests_know_every_page(site):
    known = {resolve(path.partition("?")[0]).view_name for path in site.all}
    pages = {name for name in samples.route_names() if ":" in name or name.startswith("run")}
    assert pages - known == set()


def test_a_stranger_is_sent_to_sign_in(client, site):
    for path in site.all:
        for response in (client.get(path), client.post(path)):
            assert (response.status_code, response.url.partition("?")[0]) == (302, reverse("sign-in")), path


@pytest.mark.parametrize("role", [Role.VIEWER, Role.OPERATOR])
def test_a_role_cannot_write_beyond_itself(client, site, role):
    client.force_login(add_user("victor", role, actor=samples.SHELL))
    events = AuditEvent.objects.count()
    of_operators = ("/runs/", "/stacks/dc/sync/") if role == Role.OPERATOR else ()
    closed = [path for path in site.forms + site.buttons if not path.startswith(of_operators)]
    for path in closed:
        assert client.post(path, {"name": "other", "nodes": "web1"}).status_code == 403, path
    assert AuditEvent.objects.count() == events
    for path in site.reads:
        response = client.get(path)
        assert response.status_code == 200
        assert [one for one in closed if f'"{one}' in response.text] == [], path


def test_no_page_holds_a_secret_or_a_hosts_markup(signed_in, site, inventory):
    escaped = 0
    for path in site.reads + site.polls + site.forms:
        response = signed_in.get(path)
        assert response.status_code == 200, path
        for secret in (
            samples.PASSWORD,
            "nyh_",
            "whsec_",
            "PRIVATE KEY",
            inventory.credential.private_key.splitlines()[4],
        ):
            assert secret not in response.text, path
        for markup in ("<img src=x", "<script>", "<i class"):
            assert markup not in response.text, path
        escaped += "&lt;img src=x" in response.text
    assert escaped >= 10


def test_every_page_is_clean_in_chromium_and_fits_a_phone(visitor, site):
    visitor.page.set_viewport_size({"width": 375, "height": 700})
    for path in site.reads + site.forms:
        visitor.go(path)
        assert visitor.page.locator("h1").count() == 1, path
        assert visitor.page.locator(".planted").count() == 0, path
        assert visitor.page.evaluate("document.documentElement.scrollWidth") <= 375, path
        unnamed = "all => all.filter(one => !one.labels.length && !one.ariaLabel).map(one => one.name)"
        fields = visitor.page.locator("input:not([type=hidden]), select, textarea")
        assert fields.evaluate_all(unnamed) == [], path


def test_lists_take_the_same_queries_however_long_they_are(signed_in, site, inventory):
    def queries():
        counts = {}
        for path in [*LISTS, "/", "/clusters/prod/", "/credentials/ops/", "/jump-hosts/bastion/"]:
            with CaptureQueriesContext(connection) as captured:
                signed_in.get(path)
            counts[path] = len(captured)
        return counts

    Node.objects.update(cluster=inventory.cluster)
    few = queries()
    for n in range(55):
        node = samples.add(
            Node, f"n{n:02}", cluster=inventory.cluster, via=inventory.bastion, **inventory.route
        )
        samples.add(JumpHost, f"j{n}", via=inventory.bastion, **inventory.route)
        samples.add(Credential, f"c{n}", username="ops", password="x")
        EtcdCluster.objects.create(cluster=samples.add(Cluster, f"k{n}"), layout="stacked")
        inventory.cluster.etcd_members.create(member_id=f"a{n}", node=node)
        Hardware.objects.filter(pk=hardware_samples.machine(n + 2).pk).update(node=node)
        Trigger.objects.get().deliveries.create(verdict="accepted", status=202, run=Run.objects.first())
        etcd_samples.snapshot(inventory.cluster, f"s{n}", run=samples.start("probe", node.name))
    assert queries() == few
    assert "?q=n&amp;page=2" in signed_in.get("/nodes/?q=n").text
    assert [node.name for node in signed_in.get("/nodes/?q=n&page=2").context["page"]][:1] == ["n50"]


def test_filters_narrow_a_list_and_survive_nonsense(signed_in, site):
    def listed(path):
        return list(signed_in.get(path).context["page"])

    assert listed("/runs/?plan=1") == list(Run.objects.filter(plan=True))
    assert [run.workflow for run in listed("/runs/?plan=0&state=failed")] == ["join"]
    assert [event.action for event in listed("/audit/?target=bastion")] == ["jumphost.create"]
    for path in ("/nodes/?state=x", "/nodes/?q=%00", "/audit/?since=x", "/audit/?target_id=1e99&page=x"):
        assert listed(path) == [], path


def test_errors_are_pages_for_people_and_problems_for_scripts(signed_in, admin, monkeypatch):
    def crash(*_, **__):
        raise RuntimeError("an inner detail")

    monkeypatch.setattr("controlplane.audit.views.listing", crash)
    monkeypatch.setattr("controlplane.api.authentication.digest", crash)
    signed_in.raise_request_exception = False
    for path, status, kind in [
        ("/nodes/missing/", 404, "text/html"),
        ("/audit/", 500, "text/html"),
        ("/api/v1/missing/", 404, "application/problem+json"),
        ("/api/v1/nodes/", 500, "application/problem+json"),
    ]:
        response = signed_in.get(path, headers={"Authorization": "Bearer x"})
        assert (response.status_code, response["Content-Type"].partition(";")[0]) == (status, kind)
        assert "an inner detail" not in response.text
        assert status != 500 or response["X-Request-Id"] in response.text
