"""Where Django looks for this app's models."""

from provisioning.engine.models import Attempt, Command, Lock, LogChunk, Run, RunStep, Worker
from provisioning.snapshots.models import Snapshot

__all__ = ["Attempt", "Command", "Lock", "LogChunk", "Run", "RunStep", "Snapshot", "Worker"]
