"""Results in the shape of DataQualityDashboard's JSON file."""

from collections.abc import Sequence
from typing import Any

from detl.reports.quality.kinds import CATEGORIES
from detl.reports.quality.measures import violations
from detl.reports.quality.results import Inspection, Result
from detl.reports.reading import FoundCdm


def document(found: Inspection, cdm: FoundCdm, partner: str | None = None) -> dict[str, Any]:
    seconds = (found.ended - found.started).total_seconds()
    return {
        "startTimestamp": f"{found.started:%Y-%m-%d %H:%M:%S}",
        "endTimestamp": f"{found.ended:%Y-%m-%d %H:%M:%S}",
        "executionTime": f"{seconds:.0f} secs",
        "executionTimeSeconds": seconds,
        "CheckResults": [_result(each, violations(cdm, each.check, partner)) for each in found.results],
        "Metadata": [{_camel(name): value for name, value in found.source.items()}],
        "Overview": _overview(found.results),
    }


def _camel(name: str) -> str:
    first, *others = name.split("_")
    return first + "".join(map(str.title, others))


def _result(result: Result, query: str) -> dict[str, Any]:
    check, kind = result.check, result.check.kind
    level = "CONCEPT" if check.concepts else "FIELD" if check.field else "TABLE"
    return {
        "checkId": "_".join(filter(None, [level, check.name, check.table, check.field, check.concepts])).lower(),
        "checkName": check.name,
        "checkLevel": level,
        "checkDescription": f"{check.description}.",
        "cdmTableName": check.table.upper(),
        "cdmFieldName": check.field.upper() or None,
        "conceptId": check.concepts or None,
        "unitConceptId": None,
        "category": kind.category,
        "subcategory": kind.subcategory,
        "context": kind.context,
        "severity": kind.severity,
        "numViolatedRows": result.violated,
        "numDenominatorRows": result.among,
        "pctViolatedRows": result.share,
        "thresholdValue": float(check.threshold),
        "failed": int(result.status == "failed"),
        "passed": int(result.status == "passed"),
        "isError": int(result.status == "error"),
        "notApplicable": int(result.status == "not applicable"),
        "notApplicableReason": result.not_applicable or None,
        "error": result.error or None,
        "queryText": query,
    }


def _overview(results: Sequence[Result]) -> dict[str, float]:
    """As in the dashboard, the overall `passed` takes in the checks that do not apply, and a category's does not."""
    total, failed = len(results), sum(each.is_bad for each in results)
    overview = {
        "countTotal": total,
        "countPassed": total - failed,
        "countErrorFailed": sum(each.status == "error" for each in results),
        "countThresholdFailed": sum(each.status == "failed" for each in results),
        "countOverallFailed": failed,
        "percentPassed": round(100 * (total - failed) / total, 2),
        "percentFailed": round(100 * failed / total, 2),
    }
    for category in CATEGORIES:
        own = [each for each in results if each.check.kind.category == category]
        overview[f"countTotal{category}"] = len(own)
        overview[f"countFailed{category}"] = sum(each.is_bad for each in own)
        overview[f"countPassed{category}"] = sum(each.status == "passed" for each in own)
    return overview
