"""Every page, with something behind it."""

from django.utils import timezone

from controlplane.accounts.models import ApiToken
from controlplane.actions import add_user, issue_token
from nodes.models import Cluster, EtcdCluster, EtcdMember, Node
from provisioning.drift.models import Drift
from provisioning.workflows import WORKFLOWS
from tests.browser import etcd_samples, hardware_samples, samples
from tests.browser.samples import HOSTILE

ITEMS = {"credentials": "ops", "jump-hosts": "bastion", "clusters": "prod", "nodes": "web1", "stacks": "dc"}
ITEMS |= {"secrets": "shop-password", "scripts": "agent"}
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
        Node.objects.update(ready_error=HOSTILE, ready_message=HOSTILE, facts_error=HOSTILE)
        self._add_etcd(Cluster.objects.get())
        self._add_what_checks_found(Cluster.objects.get(), failed)
        delivery = hardware_samples.fill(inventory)
        issue_token(add_user("bob", "none", actor=samples.SHELL), actor=samples.SHELL, name=HOSTILE)
        self.ids = {
            "run": failed.pk,
            "plan": plan.pk,
            "delivery": delivery.pk,
            "drift": Drift.objects.get(node__name="web1").pk,
            "token": ApiToken.objects.last().pk,
        }

        self.reads = ["/", *LISTS, "/tokens/", *(f"/{kind}/{name}/" for kind, name in ITEMS.items())]
        self.reads += [f"/runs/{run.pk}/" for run in (failed, plan, batch)]
        self.reads += ["/hardware/theirs/", "/hardware/discovered/", "/templates/theirs/", "/nodes/web2/"]
        self.polls = [f"/runs/{run.pk}/updates/" for run in (failed, plan, batch)]
        self.forms = ["/runs/new/", f"/runs/{plan.pk}/start/"]
        self.forms += [f"/runs/new/?workflow={name}&nodes=web1" for name in WORKFLOWS]
        self.forms += [
            "/nodes/web1/host-key/",
            "/jump-hosts/bastion/host-key/",
            "/hardware/discovered/accept/",
        ]
        for kind, name in ITEMS.items():
            self.forms += [f"/{kind}/-/add/", f"/{kind}/{name}/edit/", f"/{kind}/{name}/delete/"]
        self.forms += ["/triggers/racks/rotate/", "/triggers/racks/token/", "/subscriptions/chat/rotate/"]
        self.buttons = [
            f"/runs/{batch.pk}/{verb}/"
            for verb in ("approve", "decline", "withdraw", "cancel", "pause", "resume", "rollback")
        ]
        self.buttons += ["/clusters/prod/kubeconfig/", "/stacks/dc/sync/", "/subscriptions/chat/test/"]
        self.buttons += ["/clusters/prod/schedules/", f"/drift/{self.ids['drift']}/unaccept/"]
        self.buttons += [
            "/templates/theirs/text/",
            "/tinkerbell-workflows/w1/text/",
            f"/deliveries/{delivery.pk}/replay/",
        ]
        self.reads += ["/api/"]
        self.forms += ["/import/", "/users/", "/users/-/add/", "/users/bob/", "/snapshots/prod-1/delete/"]
        self.forms += [f"/nodes/-/{verb}/?nodes=web1" for verb in ("label", "delete")]
        self.forms += [f"/hardware/-/{verb}/?hardware=m1" for verb in ("label", "delete")]
        self.forms += [f"/runs/-/cancel/?runs={batch.pk}", "/runs/new/clusters/?workflow=pools&clusters=prod"]
        self.buttons += ["/users/bob/link/"]
        self.files = [
            f"/runs/{failed.pk}/log/",
            "/export/inventory/",
            "/export/ansible/",
            "/audit/?format=jsonl",
        ]
        self.files += [f"/{kind}/?format=csv" for kind in ("nodes", "hardware", "clusters", "runs", "audit")]
        self.all = [*self.files, *self.reads, *self.polls, *self.forms, *self.buttons, "/sign-out/"]

    def _add_what_checks_found(self, cluster, run):
        now = timezone.now()
        for node in (None, Node.objects.get(name="web1")):
            cluster.drift.create(node=node, aspect="units", title=HOSTILE, diff=HOSTILE, found_at=now)
            cluster.certificates.create(
                node=node, name=HOSTILE, subject=HOSTILE, is_ca=False, expires_at=now, due_at=now
            )
        cluster.schedules.create(workflow="check", cron="0 * * * *", due_at=now, last_run=run)

    def _add_etcd(self, cluster):
        lists = dict.fromkeys(("peer_urls", "client_urls", "alarms", "at_risk"), (HOSTILE, "https://["))
        texts = {
            "name": HOSTILE,
            "error": HOSTILE,
            "version": HOSTILE[:32],
            "setup": {"unit": HOSTILE, "data_dir": HOSTILE},
        }
        cluster.etcd_members.create(member_id="2f", healthy=True, node=Node.objects.get(name="web1"))
        EtcdMember.objects.update(**lists, **texts)
        servers = [{"node": HOSTILE, "endpoints": [HOSTILE], "members": ["1f", "2f", "gone"]}]
        EtcdCluster.objects.create(
            cluster=cluster,
            layout="external",
            virtual_ip=HOSTILE[:45],
            api_servers=servers,
            findings=[{"source": "", "text": HOSTILE, "seen_at": None}],
            error=HOSTILE,
        )
        etcd_samples.snapshot(cluster, "prod-1", etcd_version=HOSTILE[:32])
        Cluster.objects.update(ca_certificate="a CA")
