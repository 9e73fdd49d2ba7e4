"""Which names FHIR has for resource types, without the time that importing their models takes."""

import re
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

UNKNOWN = "(unknown types)"

# R4 has these resource types, and R4B does not.
DROPPED = re.compile(
    r"(Effect|Risk)EvidenceSynthesis|Substance(NucleicAcid|Polymer|Protein|ReferenceInformation|SourceMaterial"
    r"|Specification)|MedicinalProduct(Authorization|Contraindication|Indication|Ingredient|Interaction|Manufactured"
    r"|Packaged|Pharmaceutical|UndesirableEffect)?"
)


@lru_cache(maxsize=1000)
def reported(name: str) -> str:
    """The name under which unread resources are counted. One that no release of FHIR has could be a person's."""
    return name if name.lower() in _modules() or DROPPED.fullmatch(name) else UNKNOWN


@cache
def _modules() -> frozenset[str]:
    package = find_spec("fhir.resources")
    assert package and package.origin
    return frozenset(path.stem for path in Path(package.origin).parent.rglob("*.py"))
