"""Serves the page, the API's documentation and their files."""

from functools import partial
from pathlib import Path

from fastapi import FastAPI, Request
from starlette.responses import FileResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

STATIC = Path(__file__).parent / "static"
PAGES = {"/": "index.html", "/docs": "docs.html"}
# Otherwise a browser may keep a file for days, and mix two releases' modules after an upgrade.
REVALIDATE = {"Cache-Control": "no-cache"}


class RevalidatedFiles(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(REVALIDATE)
        return response


def _page(file_name: str, _: Request) -> Response:
    return FileResponse(STATIC / file_name, headers=REVALIDATE)


def add_page(app: FastAPI) -> None:
    """Adds the routes `/`, `/docs` and `/static`."""
    for path, file_name in PAGES.items():
        app.add_route(path, partial(_page, file_name), include_in_schema=False)
    app.mount("/static", RevalidatedFiles(directory=STATIC))
