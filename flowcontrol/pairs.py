"""A mapping whose keys are not texts, in a form that JSON can hold."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar, get_args

from pydantic import GetCoreSchemaHandler, GetPydanticSchema
from pydantic_core import core_schema

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


def _schema(mapping: Any, handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
    pairs = core_schema.list_schema(
        core_schema.tuple_schema([handler.generate_schema(each) for each in get_args(mapping)])
    )
    listing = core_schema.plain_serializer_function_ser_schema(lambda each: list(each.items()), return_schema=pairs)
    return core_schema.no_info_after_validator_function(dict, pairs, serialization=listing)


Pairs = Annotated[Mapping[_Key, _Value], GetPydanticSchema(_schema)]
"""It is stored as a list of keys with their values."""
