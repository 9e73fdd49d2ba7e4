"""The plugin. Every Airflow process imports this, so the pages are imported by the first request for one."""

import asyncio
import importlib
from typing import Any
from urllib.parse import quote

from airflow.plugins_manager import AirflowPlugin

from detl.orchestration.address import PREFIX, web_address

_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="none" stroke="#6a93cc" stroke-width="2" '
    'stroke-linecap="round" stroke-linejoin="round"><ellipse cx="16" cy="6" rx="6" ry="2.5"/>'
    '<path d="M10 6v2M10 16v2c0 3.3 12 3.3 12 0V6M2 12h13m-3 -3l3 3l-3 3"/></svg>'
)


class Pages:
    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        module = await asyncio.to_thread(importlib.import_module, "detl.web.app")
        await module.app(scope, receive, send)


class DetlPlugin(AirflowPlugin):
    name = "detl"
    fastapi_apps = [{"name": "D-ETL", "url_prefix": PREFIX, "app": Pages()}]  # noqa: RUF012
    external_views = [  # noqa: RUF012
        {
            "name": "D-ETL",
            "href": web_address(),
            "url_route": "detl",
            "destination": "nav",
            "nav_top_level": True,
            "icon": f"data:image/svg+xml,{quote(_ICON)}",
        }
    ]
