"""Renders value templates as Home Assistant's MQTT entities do.

Reads a JSON list of {template, payloads, text}, and writes for each the states
that its entity would go through.
"""

import json
import sys
import types

import jinja2
import jinja2.sandbox

# Home Assistant only logs the use of an undefined name. Here that is a failure.
environment = jinja2.sandbox.ImmutableSandboxedEnvironment(undefined=jinja2.StrictUndefined)


def states(job):
    template = environment.from_string(job["template"] or "{{ value }}")
    history = []
    for payload in job["payloads"] or []:
        this = types.SimpleNamespace(state=history[-1] if history else "unknown")
        variables = {"value": payload, "this": this}
        try:
            variables["value_json"] = json.loads(payload)
        except ValueError:
            pass
        state = template.render(variables).strip()
        if state == "" and not job["text"]:
            continue
        state = "unknown" if state == "None" else state
        if not history or state != history[-1]:
            history.append(state)
    return history


json.dump([states(job) for job in json.load(sys.stdin)], sys.stdout)
