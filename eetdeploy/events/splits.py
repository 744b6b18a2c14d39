"""Splits by user. A user's windows are near copies of each other, so a random split would flatter any model."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from eetdeploy.errors import InputError
from eetdeploy.events.windows import Windows

ROLES = ("train", "val", "test")


@dataclass(frozen=True)
class Split:
    train: tuple[str, ...]
    val: tuple[str, ...]
    test: tuple[str, ...]

    def __str__(self) -> str:
        return "; ".join(f"{role} users {', '.join(getattr(self, role)) or 'none'}" for role in ROLES)


def natural_order(users: Iterable[str]) -> tuple[str, ...]:
    """Distinct users, with 2 before 10."""
    return tuple(sorted(set(users), key=lambda user: (re.sub(r"\d+", lambda m: m[0].zfill(20), user), user)))


def of_users(recordings: Sequence[Windows], users: Sequence[str], option: str = "--users") -> list[Windows]:
    check_users(users, (windows.user for windows in recordings), option)
    return [windows for windows in recordings if windows.user in users]


def make_split(
    users: Iterable[str],
    train: Sequence[str] | None = None,
    val: Sequence[str] | None = None,
    test: Sequence[str] | None = None,
) -> Split:
    """Complete a split. Unnamed test and validation users are the last free ones, and training takes the rest."""
    known = natural_order(users)
    taken: dict[str, str] = {}
    for role, named in zip(ROLES, (train, val, test), strict=True):
        check_users(named or (), known, f"--{role}-users")
        for user in named or ():
            if taken.setdefault(user, role) != role:
                raise InputError(f"user {user} is in both --{taken[user]}-users and --{role}-users; keep one")
    free = [user for user in known if user not in taken]
    share = max(1, len(known) // 10)
    reserved = (train is None) + (val is None)
    if test is None:
        test = [free.pop() for _ in range(min(share, len(free) - reserved))]
    if val is None:
        val = [free.pop() for _ in range(min(share, len(free) - (train is None)))]
    split = Split(natural_order(free if train is None else train), natural_order(val), natural_order(test))
    if not split.train or not split.val:
        raise InputError(
            f"training needs one user to train on and another to validate on, but the split is: {split}; "
            "add --data from another user, or change --train-users and --val-users"
        )
    return split


def check_users(users: Sequence[str], present: Iterable[str], option: str) -> None:
    known = natural_order(present)
    for user in users:
        if user not in known:
            raise InputError(f"{option}: the data has no user {user!r}; choose from {', '.join(known)}")
