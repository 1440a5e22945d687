"""Finds the daemons that left a run's process groups, by the HOME that they inherited."""

import asyncio
import contextlib
from pathlib import Path

_ROUNDS = 200


class Strays:
    """One for the suite, so that each process on the machine is inspected once, not once a run."""

    def __init__(self) -> None:
        self._homes: dict[int, str] = {}
        self._unreadable: set[int] = set()

    async def kill(self, home: Path) -> None:
        """Looks again after each round, because a stray may fork before it dies."""
        import psutil

        dying: set[psutil.Process] = set()
        for _ in range(_ROUNDS):
            for pid in self._living_in(str(home)):
                with contextlib.suppress(psutil.Error):
                    process = psutil.Process(pid)
                    dying.add(process)
                    process.kill()
            if not dying:
                return
            await asyncio.sleep(0.005)
            for process in list(dying):
                with contextlib.suppress(psutil.Error):
                    if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                        continue
                dying.remove(process)
            if not dying and not self._living_in(str(home)):
                return

    def _living_in(self, home: str) -> list[int]:
        import psutil

        pids = set(psutil.pids())
        # Ours are read afresh, so that a number that has been reused is never killed.
        self._homes = {p: h for p, h in self._homes.items() if p in pids and h != home}
        self._unreadable &= pids
        for pid in pids - self._homes.keys():
            try:
                found = psutil.Process(pid).environ().get("HOME", "")
            except (psutil.Error, OSError):
                found = ""
            # A process in the middle of exec shows no environment, so it gets a second look.
            if found or pid in self._unreadable:
                self._homes[pid] = found
            else:
                self._unreadable.add(pid)
        return [pid for pid, found in self._homes.items() if found == home]
