"""Adding a partner, and a partner's source: its settings, its new files, its profile and its dictionaries."""

from fastapi import APIRouter, HTTPException, Response
from pydantic import BaseModel, ConfigDict, Field

from detl.authoring.editing import adding, drafts
from detl.authoring.editing.partner_file import change_settings
from detl.authoring.profiling.profile import lines
from detl.authoring.profiling.profiling import profile_source
from detl.engine.runs.file_labels import Labels, numbered
from detl.project.partner import RULE_SET_NAME
from detl.rules.sheets.ruleset import rule_set_folder, rule_set_names
from detl.terminology.dictionary import Dictionary, add_concepts
from detl.web.rendering import page, url
from detl.web.visit import Visit

router = APIRouter()

_PROFILED = 10_000  # records of each table


class _Form(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True, str_max_length=500)


class NewPartner(_Form):
    name: str
    folder: str
    rules: str = Field(default="", pattern=f"^$|{RULE_SET_NAME}")
    encoding: str = "utf-8"


class Settings(_Form):
    """None of them can name a path, a server or a permission."""

    date_format: str = ""
    timezone: str = ""
    schedule: str = ""


class File(_Form):
    file: str


class Entries(_Form):
    table: str
    code: str
    name: str
    vocabulary: str
    domain: str


@router.get("/new")
def new_partner_page(visit: Visit) -> Response:
    """Any folder can be chosen, so it is for those who may edit every partner."""
    if not visit.may_edit(visit.all_partners or ["new"]):
        raise HTTPException(403, "Adding a partner needs the right to edit all partners' DAGs.")
    choices = {"folders": adding.data_folders(visit.project), "sets": rule_set_names(visit.project.home)}
    return page("new", why_not_saved=visit.why_not_saved(()), **choices)


@router.post("/partners")
def add_partner(visit: Visit, new: NewPartner) -> dict[str, str]:
    visit.require_saving([*visit.all_partners, new.name])
    adding.add_partner(visit.project, new.name, new.folder, new.rules, new.encoding)
    visit.note(f"added the partner {new.name}")
    return {"location": url("partners", new.name, "source")}


@router.get("/partners/{partner}/source")
def source_page(visit: Visit, partner: str) -> Response:
    setup = visit.setup(partner, to_edit=True)
    notes = rule_set_folder(visit.project.home, setup.partner.rules) / "DRAFT.txt"
    draft = notes.read_text(encoding="utf-8", errors="replace") if notes.is_file() else ""
    return visit.page(
        "source",
        partner,
        settings=setup.partner,
        draft=Labels(numbered(setup.source.listing)).text(draft),
        undeclared=adding.undeclared_files(setup),
        has_tables=setup.partner.source.gives_tables,
        why_not_saved=visit.why_not_saved([partner]),
    )


@router.get("/partners/{partner}/profile")
def profile_page(visit: Visit, partner: str) -> Response:
    profile = profile_source(visit.setup(partner, to_edit=True), _PROFILED)
    return visit.page("profile", partner, text="\n".join(lines(profile)), limit=_PROFILED)


@router.post("/partners/{partner}/source/settings")
def save_settings(visit: Visit, partner: str, given: Settings) -> dict[str, str]:
    now = visit.setup(partner, to_edit=True).partner
    visit.require_saving([partner])
    pairs = {"timezone": (now.timezone, given.timezone), "schedule": (now.schedule, given.schedule)}
    if now.source.gives_tables:
        pairs["source.date_format"] = getattr(now.source, "date_format", None), given.date_format
    with visit.warehouse() as db, db.locked("sheets"):
        change_settings(
            visit.project, partner, {n: new or None for n, (old, new) in pairs.items() if (old or "") != new}
        )
    visit.note(f"saved the settings of {partner}")
    return {"message": "Saved. The next run applies it."}


@router.post("/partners/{partner}/source/files")
def declare_file(visit: Visit, partner: str, given: File) -> dict[str, str]:
    setup = visit.setup(partner, to_edit=True)
    visit.require_saving(drafts.users_of_set(setup))
    with visit.warehouse() as db, db.locked("sheets"):
        sheet, line = adding.declare_file(setup, given.file)
    visit.note(f"added a table to {sheet}")
    return {"location": url("partners", partner, "editor", sheet=sheet, line=line)}


@router.post("/partners/{partner}/source/concepts")
def add_local_concepts(visit: Visit, partner: str, given: Entries) -> dict[str, str]:
    names = visit.setup(partner, to_edit=True).plan.names
    visit.require_saving(visit.all_partners)
    with visit.warehouse() as db:
        told = add_concepts(db, visit.project, names, Dictionary(**given.model_dump()))
    visit.note(f"added local concepts from {partner}")
    return {"message": told}
