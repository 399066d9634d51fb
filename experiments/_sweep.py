"""The sweep runner: it trains what has no result file yet, and gathers the study."""

import sys
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tqdm import tqdm

from refvarnorm.commands import note

from ._options import Command
from .protocols import Protocol
from .runner import fingerprints, ledger, workers
from .runner.folder import NETWORKS, begin, finish, require_room, write_network
from .studies import Json, Run, S, Settings, Study, digest, key_of, run_key, write_record

BAR = "{percentage:3.0f}%|{bar}| {desc} [{elapsed} gone, {remaining} left]"


@dataclass
class Sweep:
    """A study in progress. An experiment calls `run` for each round of runs that it wants."""

    study: Study
    folder: Path
    mapper: workers.Mapper
    bar: tqdm
    saved: dict[str, Json]  # the records that the folder holds, by their keys
    records: dict[Settings, Json] = field(default_factory=dict)
    trained: int = 0
    edit_noted: bool = False

    def run(self, runs: Sequence[S], later: int = 0) -> list[Run[S]]:
        """Each of these settings with its result. `later` is the work expected after them."""
        found = {settings: self.stored(settings) for settings in runs}
        missing = [settings for settings, record in found.items() if record is None]
        self.note_edit(missing)
        self.bar.total = self.bar.n + sum(settings.work for settings in missing) + later

        # The longest runs go first, so that no worker is left with one at the end.
        missing.sort(key=lambda settings: -settings.work)
        with closing(train(self.mapper, missing)) as finished:
            for settings, record in finished:
                write_record(self.folder, record)
                self.saved[key_of(record)] = record
                found[settings] = record
                self.trained += 1
                self.bar.set_description_str(f"{self.trained} runs", refresh=False)
                self.bar.update(settings.work)

        for settings, stored in found.items():
            assert stored is not None
            self.records[settings] = stored
        return [Run(settings, self.records[settings]["result"]) for settings in runs]

    def stored(self, settings: Settings) -> Json | None:
        """The record of this run, if the folder has one that today's code would give again."""
        return self.saved.get(run_key(workers.NUMERICS, settings.stored(), fingerprints.changes(settings)))

    def note_edit(self, missing: Sequence[Settings]) -> None:
        """Say once why runs that the folder holds are trained again, if an edit is the reason."""
        by_settings = {digest(record["settings"]): record for record in self.saved.values()}
        for settings in missing:
            record = by_settings.get(digest(settings.stored()))
            if record and record["numerics"] == workers.NUMERICS and not self.edit_noted:
                part = differing_part(record, settings)
                self.bar.clear()
                note(f"the code now computes other values for {part}, so its runs are trained again")
                self.edit_noted = True


def differing_part(record: Json, settings: Settings) -> str | None:
    """A part of the method that computed otherwise for this record than it does here and now."""
    then = record.get("method", {})
    now = fingerprints.changes(settings)
    return min((part for part in then | now if then.get(part) != now.get(part)), default=None)


def train(mapper: workers.Mapper, runs: Sequence[S]) -> Generator[tuple[S, Json], None, None]:
    """Each run with its record, as it finishes. A record from a worker that has other code is refused."""
    by_digest = {digest(settings.stored()): settings for settings in runs}
    with closing(mapper(runs)) as records:
        for record in records:
            settings = by_digest[digest(record["settings"])]
            part = differing_part(record, settings)
            if part:
                raise ValueError(f"a worker computes other values for {part}; give every worker this code")
            yield settings, record


def pool(command: Command, job: workers.Job, data: Any) -> AbstractContextManager[workers.Mapper]:
    if command.scheduler is None:
        return workers.local(job, data, command.jobs)
    return workers.cluster(job, data, command.scheduler)


def progress(text: str, total: int) -> tqdm:
    seconds = 1 if sys.stderr.isatty() else 30  # between updates, which in a log file pile up
    return tqdm(
        desc=text, total=total, bar_format=BAR, leave=False, smoothing=0, mininterval=seconds, maxinterval=60
    )


@contextmanager
def sweeping(
    experiment: str,
    protocol: Protocol,
    command: Command,
    folder: Path,
    job: workers.Job,
    data: Any,
    writes: Sequence[str] = (),
) -> Iterator[Sweep]:
    """A Sweep that calls job(settings, data). When the block ends, its study is complete and written.

    `writes` names any further files that the experiment will put in the folder, so that a user's file of such
    a name is refused before the training.
    """
    study = Study(experiment, command.text, protocol.stored(), [], complete=False)
    fingerprints.forget()
    with pool(command, job, data) as mapper, ledger.locked(folder):
        require_room(folder, experiment, writes, command.reads)
        saved = begin(folder, study)
        with progress("compiling", 1) as bar:
            sweep = Sweep(study, folder, mapper, bar, saved)
            try:
                yield sweep
            except KeyboardInterrupt as interrupt:
                interrupt.args = (workers.LOST,)
                raise
        study.records = list(sweep.records.values())
        study.complete = True
        finish(folder, study)
    print(f"{len(study.records)} runs: {sweep.trained} trained now, the rest read from {folder}\n")


def save_networks(
    chosen: Mapping[S, str], command: Command, folder: Path, job: workers.Job, data: Any
) -> None:
    """Train these settings again, which gives the same bits, and save each network under its name."""
    names = {settings: f"{NETWORKS}/{name}.npz" for settings, name in chosen.items()}
    with ledger.locked(folder), pool(command, job, data) as mapper, progress("networks", len(names)) as bar:
        ledger.require_free(folder, names.values(), ledger.read(folder))
        for settings, record in train(mapper, list(names)):
            write_network(folder, names[settings], record["result"])
            bar.update()
    print(f"The networks are in {folder / NETWORKS}\n")
