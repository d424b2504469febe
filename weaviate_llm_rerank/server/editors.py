"""What the editors' page asks of the server."""

from collections.abc import Callable, Mapping
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field

from ..collection.comparing import before_and_after
from ..errors import ConfigError, InputError
from ..results import Hit


class SearchRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    query: str = Field(min_length=1)
    instructions: str = ""
    preset: str = ""
    autocut: bool = False
    explain: bool = False
    limit: int = Field(default=8, ge=1, le=50)


def editor_routes(
    search: Callable[..., Any] | None, presets: Mapping[str, Mapping[str, Any]]
) -> APIRouter:
    router = APIRouter()

    @router.post("/api/presets")
    def preset_names() -> list[str]:
        return list(presets)

    @router.post("/api/search")
    def compare(body: SearchRequest) -> dict[str, Any]:
        if search is None:
            raise ConfigError("start the server with --collection and --property to search here")
        if body.preset and body.preset not in presets:
            raise InputError("there is no such preset")
        chosen = body.model_dump(include={"autocut", "explain"}, exclude_unset=True)
        chosen |= {"instructions": body.instructions} if body.instructions.strip() else {}
        options = {**presets.get(body.preset, {}), **chosen, "limit": body.limit}
        before, after = before_and_after(search, body.query, **options)
        return {
            "before": [_shown(hit) for hit in before],
            "after": [_shown(hit) for hit in after],
            "cut": [_shown(hit) for hit in after.dropped[: body.limit - len(after)]],
            "status": after.report.status,
            "summary": str(after.report) + ("; price unknown" if after.report.cost is None else ""),
        }

    return router


def _shown(hit: Hit[Any]) -> dict[str, object]:
    """Only what the model was shown reaches the browser."""
    prose, labels = [], []
    for label, value in hit.passage.facts:
        if value.startswith('"') and " " in value:
            prose.append(value.strip('"'))
        else:
            labels.append(f"{label}: " + value.strip('"'))
    text = " — ".join(filter(None, [*prose, hit.passage.text]))
    names = ("rank", "first_stage_rank", "relevance", "reason", "rules")
    return {name: getattr(hit, name) for name in names} | {"preview": text[:240], "labels": labels}
