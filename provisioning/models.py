"""Where Django looks for this app's models."""

from provisioning.approvals.models import Approval
from provisioning.engine.models import Attempt, Command, DigestKey, Lock, LogChunk, Run, RunStep, Worker
from provisioning.snapshots.models import Snapshot
from provisioning.watch.models import Baseline, Certificate, Drift, Schedule
from provisioning.webhooks.models import CallToken, Delivery, Notification, Subscription, Trigger

__all__ = [
    "Approval",
    "Attempt",
    "Baseline",
    "CallToken",
    "Certificate",
    "Command",
    "Delivery",
    "DigestKey",
    "Drift",
    "Lock",
    "LogChunk",
    "Notification",
    "Run",
    "RunStep",
    "Schedule",
    "Snapshot",
    "Subscription",
    "Trigger",
    "Worker",
]
