from typing import Any

import jinja2

import cxrtool


def render(template: str, **values: Any) -> str:
    loader = jinja2.PackageLoader("cxrtool.reporting")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.get_template(template).render(version=cxrtool.__version__, **values)
