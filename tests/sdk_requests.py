"""Checks requests against the types in the makers' own SDKs. Reads one JSON line for each: label, path, headers, body.

The Anthropic and OpenAI SDKs type a request and never validate it, so this walks their types. Unknown members fail.
"""

import collections.abc
import importlib
import json
import sys
import types
import typing

import typing_extensions as te
from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming as BetaMessages
from anthropic.types.message_create_params import MessageCreateParamsStreaming as Messages
from google.genai import types as gemini
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming as Chat
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming as Responses
from pydantic import BaseModel, ConfigDict, ValidationError


def members(shape):
    """Each member's type, with names resolved in the module that declared it."""
    found = {}
    for name, hint in shape.__annotations__.items():
        if isinstance(hint, typing.ForwardRef):
            module = importlib.import_module(hint.__forward_module__ or shape.__module__)
            hint = eval(hint.__forward_arg__, vars(module))
        found[name] = hint
    return found


def faults(value, hint, place):
    origin, parts = te.get_origin(hint), te.get_args(hint)
    if isinstance(hint, te.TypeAliasType):
        return faults(value, hint.__value__, place)
    if origin in (te.Required, te.NotRequired, te.Annotated):
        return faults(value, parts[0], place)
    if origin in (typing.Union, types.UnionType):
        each = [faults(value, part, place) for part in parts]
        return min(each, key=lambda found: (bool(found), any(".type " in it for it in found), len(found)))
    if origin in (te.Literal, typing.Literal):
        return [] if value in parts else [f"{place} is {value!r}, and not one of {parts}"]
    if hint in (object, typing.Any):
        return []
    if te.is_typeddict(hint) and isinstance(value, dict):
        known = members(hint)
        needed = [name for name, member in known.items() if te.get_origin(member) is te.Required]
        found = [f"{place}.{name} is missing" for name in needed if name not in value]
        for name, member in value.items():
            found += faults(member, known[name], f"{place}.{name}") if name in known else [f"{place}.{name} is unknown"]
        return found
    if origin in (dict, collections.abc.Mapping) and isinstance(value, dict):
        return [it for name, member in value.items() for it in faults(member, parts[1], f"{place}.{name}")]
    if origin not in (None, dict, collections.abc.Mapping) and isinstance(value, list):
        return [it for index, item in enumerate(value) for it in faults(item, parts[0], f"{place}[{index}]")]
    if type(value) is hint or (hint is float and type(value) is int):
        return []
    return [f"{place} is no {getattr(hint, '__name__', hint)}"]


class GeminiRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")
    contents: list[gemini.Content]
    systemInstruction: gemini.Content | None = None
    tools: list[gemini.Tool] | None = None
    toolConfig: gemini.ToolConfig | None = None
    safetySettings: list[gemini.SafetySetting] | None = None
    generationConfig: gemini.GenerationConfig | None = None


def check(request):
    path, body = request["path"], request["body"]
    if "streamGenerateContent" in path:
        try:
            GeminiRequest.model_validate_json(json.dumps(body))
        except ValidationError as error:
            return [f"{it['loc']}: {it['msg']}" for it in error.errors()]
        return []
    if path.endswith("/messages"):
        return faults(body, BetaMessages if "anthropic-beta" in request["headers"] else Messages, "body")
    return faults(body, Responses if path.endswith("/responses") else Chat, "body")


def spoilt(request):
    """With a member that no SDK has in its last message, which shows that the check goes that deep."""
    copy = json.loads(json.dumps(request))
    messages = next(copy["body"][name] for name in ("messages", "input", "contents") if name in copy["body"])
    messages[-1]["invented"] = 1
    return copy


def main():
    requests = [json.loads(line) for line in sys.stdin]
    found = [f"{request['label']}: {fault}" for request in requests for fault in check(request)]
    found += [f"{request['label']}: a spoilt copy passed" for request in requests if not check(spoilt(request))]
    print("\n".join(found) or f"{len(requests)} valid")


main()
