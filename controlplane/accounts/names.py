"""Which names a new user can have. The audit knows a user only by name, so no name may mislead."""

from controlplane.accounts.models import User

# The audit's other actors, such as `shell:root` and `(schedule)`, have characters that no user's name can.
NODEYARD = "nodeyard"


def objection_to(name: str) -> str:
    """Why a new user cannot have this name; empty if they can."""
    if not any(character.isalnum() for character in name):  # `..` would also be lost from a URL
        return f"The name {name!r:.80} has no letter or digit."
    wanted = _folded(name)
    if wanted == NODEYARD:
        return f"The name {name} is reserved: the audit uses it for what Nodeyard does by itself."
    for taken in User.objects.values_list("username", flat=True):  # SQLite's own comparison folds only ASCII
        if _folded(taken) == wanted:
            return f"There is already a user named {taken}." + " Case makes no difference." * (taken != name)
    return ""


def _folded(name: str) -> str:
    return User.normalize_username(name).casefold()
