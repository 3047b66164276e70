"""The routes that store, undo, list and download marks and labels."""

import io
import uuid
from dataclasses import replace
from typing import Annotated, Any, TypeVar
from unicodedata import normalize

import pyarrow as pa
import pyarrow.csv
from fastapi import APIRouter, Response
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictBool, StringConstraints

from lsml_dask.errors import InputError
from lsml_dask.search.tabular import guarded
from lsml_dask.storage.clicks import Entry, Judgement, Label
from lsml_dask.web.api import Current, Json, Natural, View, rows_of
from lsml_dask.web.snapshot import Snapshot

routes = APIRouter()

E = TypeVar("E", bound=Entry)
Token = Annotated[str, Field(pattern=r"^[\w-]{0,64}$")]
_Composed = AfterValidator(lambda text: normalize("NFC", text))
Curator = Annotated[str, StringConstraints(strip_whitespace=True, max_length=80), _Composed]
KindName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500), _Composed]


class Sent(BaseModel):
    """What a mark and a label may both carry."""

    token: Token = ""
    undoes: Token = ""
    by: Curator = ""

    def origin(self) -> dict[str, Any]:
        """Give the entry's own fields. A curator's entry always gets a token, so that it can be undone."""
        return {"token": self.token or (self.by and uuid.uuid4().hex), "undoes": self.undoes, "by": self.by}


class SentMark(Sent):
    a: str
    b: str
    similar: StrictBool | None
    check: tuple[int, int] | None = None  # the generations of the blind check that it answers


class SentLabel(Sent):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str
    label: KindName | None
    checked: bool = False


class SentMarks(BaseModel):
    judgements: Annotated[list[SentMark], Field(min_length=1, max_length=1000)]


class SentLabels(BaseModel):
    labels: Annotated[list[SentLabel], Field(min_length=1, max_length=10_000)]


class Undo(BaseModel):
    by: Curator = ""
    token: Token = ""


def _with_exact_ids(snapshot: Snapshot, entries: list[E]) -> list[E]:
    """Spell the ids as the index does. What was said before can be changed even if its item has left the index."""
    names = list({name for entry in entries if not snapshot.ledger.has_seen(entry) for name in entry.ids})
    exact = dict(zip(names, snapshot.searcher.ids(rows_of(snapshot, names)), strict=True))
    return [entry.renamed(exact) for entry in entries]


def _mark(snapshot: Snapshot, sent: SentMark) -> Judgement:
    if sent.check and not sent.undoes:
        rows_of(snapshot, [sent.a, sent.b])
        return replace(snapshot.blind_check(*sent.check).answer(sent.a, sent.b, sent.similar), **sent.origin())
    return Judgement(sent.a, sent.b, None if sent.undoes else sent.similar, **sent.origin())


@routes.post("/feedback")
def save_marks(view: View, sent: SentMarks) -> Json:
    snapshot = view.snapshot(now=True)  # so that nothing is stored about an item that has just been forgotten
    marks = _with_exact_ids(snapshot, [_mark(snapshot, mark) for mark in sent.judgements])
    for mark in marks:
        if mark.a == mark.b:
            raise InputError(f"{mark.a!r} cannot be judged against itself.")
    snapshot.ledger.save(marks)
    return {"saved": len(marks), "judgements": snapshot.ledger.counts().marks}


@routes.post("/labels")
def save_labels(view: View, sent: SentLabels) -> Json:
    snapshot = view.snapshot(now=True)
    labels = [
        Label(entry.id, None if entry.undoes else entry.label, checked=entry.checked, **entry.origin())
        for entry in sent.labels
    ]
    snapshot.ledger.save(_with_exact_ids(snapshot, labels))
    return {"saved": len(labels), "labels": snapshot.ledger.counts().labels}


@routes.post("/undo")
def undo(view: View, wanted: Undo) -> Json:
    """Cancel all the work of one curator, or all that was stored with one token. The answer's token undoes that."""
    if bool(wanted.by) == bool(wanted.token):
        raise InputError("Give either `by` or `token`.")
    ledger = view.snapshot(now=True).ledger
    if wanted.by:
        entries = ledger.work_of(wanted.by)
    else:
        entries = [entry for entry in ledger.log(Entry) if entry.token == wanted.token]
    token = uuid.uuid4().hex
    if entries:
        ledger.save([entry.undo(token) for entry in entries])
    return {"undone": len({entry.subject for entry in entries}), "token": token}


def _listed(snapshot: Snapshot, kind: type[Entry], since: int, taken_back: bool) -> Json:
    ledger = snapshot.ledger
    batches = ledger.batches  # first, so that a batch which comes meanwhile is given again, and not missed
    unlearned = ledger.changed(snapshot.learned_batches)
    fields = *kind.id_fields, kind.value_field, "by", "batch", "time"
    if kind is Label:
        fields += ("checked",)
    listed = [
        {name: getattr(entry, name) for name in fields}
        | {"learned": entry.subject not in unlearned}
        | {"voices": [{"by": voice.by, kind.value_field: voice.value} for voice in voices]}
        for entry, voices in ledger.touched(kind, since)
        if entry.value is not None or since or taken_back
    ]
    return {"batches": batches, kind.section: listed}


@routes.get("/judgements")
def list_marks(snapshot: Current, since: Natural = 0, taken_back: bool = False) -> Json:
    return _listed(snapshot, Judgement, since, taken_back)


@routes.get("/labels")
def list_labels(snapshot: Current, since: Natural = 0, taken_back: bool = False) -> Json:
    return _listed(snapshot, Label, since, taken_back)


def _download(snapshot: Snapshot, kind: type[Entry], name: str) -> Response:
    standing = [entry for entry, _ in snapshot.ledger.touched(kind) if entry.value is not None]
    columns = {}
    for field in (*kind.id_fields, kind.value_field):
        values = [getattr(entry, field) for entry in standing]
        if field == "similar":
            columns[field] = pa.array(map(int, values), pa.int8())
        else:
            columns[field] = guarded(pa.array(values, pa.string()))
    file = io.BytesIO()
    pa.csv.write_csv(pa.table(columns), file)
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(file.getvalue(), media_type="text/csv", headers=headers)


@routes.get("/judgements.csv")
def pairs_file(snapshot: Current) -> Response:
    return _download(snapshot, Judgement, "pairs.csv")


@routes.get("/labels.csv")
def labels_file(snapshot: Current) -> Response:
    return _download(snapshot, Label, "labels.csv")
