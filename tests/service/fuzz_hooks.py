"""What schemathesis cannot learn from the document. It loads this module by `SCHEMATHESIS_HOOKS`."""

import schemathesis


@schemathesis.hook
def before_call(context, case, kwargs):
    """Edits and pairs go to an index that exists. No call asks for a 503, by allowing no time or awaiting an edit."""
    if "/shapes" in case.path:
        case.path_parameters["name"] = "edited"
    if "/pairs" in case.path:
        case.path_parameters["name"] = "default"
    if case.headers and "x-timeout" in case.headers:
        case.headers["x-timeout"] = "600"
    for options in (case.query, case.body):
        if isinstance(options, dict) and "min_revision" in options:
            options["min_revision"] = 0
