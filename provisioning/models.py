"""Imports this app's models from their packages, so that Django finds them."""

from provisioning.add_ons.models import InstalledAddOn
from provisioning.certificates.models import Certificate
from provisioning.drift.models import Applied, Baseline, Drift, ReplacedFlag
from provisioning.engine.models import Attempt, Command, DigestKey, Lock, LogChunk, Run, RunStep, Worker
from provisioning.fleet.models import FleetUpload
from provisioning.live.models import Outage, Watch
from provisioning.runs.models import Approval
from provisioning.schedules.models import Schedule
from provisioning.snapshots.models import Snapshot
from provisioning.tinkerbell.models import InstallerReport
from provisioning.webhooks.models import CallToken, Delivery, Notification, Subscription, Trigger

__all__ = [
    "Applied",
    "Approval",
    "Attempt",
    "Baseline",
    "CallToken",
    "Certificate",
    "Command",
    "Delivery",
    "DigestKey",
    "Drift",
    "FleetUpload",
    "InstalledAddOn",
    "InstallerReport",
    "Lock",
    "LogChunk",
    "Notification",
    "Outage",
    "ReplacedFlag",
    "Run",
    "RunStep",
    "Schedule",
    "Snapshot",
    "Subscription",
    "Trigger",
    "Watch",
    "Worker",
]
