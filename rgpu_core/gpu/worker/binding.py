"""A ctypes Vulkan binding, built on demand from the table that scripts/generate_vulkan_binding.py generates.

The table declares a member or a parameter as `name type [count]`, where `count` is the length of a pointer's array.
A command is its return type and its parameters. A struct is its `sType` (or null, or "union") and its other members.
"""

import ctypes
import json
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

from .loader import load_vulkan_loader

# A Vulkan handle or a ctypes object.
type VulkanObject = Any

_TYPE_ALIASES = {"bool32": "uint32", "VkResult": "int32", "handle": "void_p", "char*": "char_p"}


class VulkanError(Exception):
    """A command returned an error code, or the driver does not provide it."""


class _StructMixin:
    """Takes members as keywords, sets `sType` and array counts, and keeps the pointed-to objects alive."""

    vulkan: ClassVar[Any]
    defaults: ClassVar[dict[str, Any]]
    declarations: ClassVar[dict[str, list[str]]]

    def __init__(self, **members: Any) -> None:
        self._references = list(members.values())
        for name, value in (self.defaults | members).items():
            type_name, *count_names = self.declarations[name]
            if type_name.endswith("*"):
                for count_name in self.declarations.keys() & count_names:
                    setattr(self, count_name, len(value))
                self._references.append(pointee := self.vulkan.convert_pointee(type_name, value))
                value = ctypes.addressof(pointee)
            setattr(self, name, value)


class VulkanBinding:
    """Exposes the table's constants, structs and commands as attributes, under their C names.

    A pointer accepts a ctypes object, a list, `bytes` or `str`. A command raises `VulkanError` for an error code.
    If a call omits its last parameter, or its trailing count and array, it returns that output.
    """

    def __init__(self, table: dict[str, Any]) -> None:
        self.enums: dict[str, dict[str, int]] = table["enums"]
        self.feature_struct_names = list(table["features"])
        # The VkInstance through which commands are resolved.
        self.instance: VulkanObject = None
        self._commands = table["commands"]
        self._structs = table["structs"] | table["features"]
        self._constants = {name: value for constants in self.enums.values() for name, value in constants.items()}

    def __getattr__(self, name: str) -> Any:
        if name in self._constants:
            return self._constants[name]
        if name not in self._structs and name not in self._commands:
            raise AttributeError(f"{name} is not in the table; add it to scripts/generate_vulkan_binding.py")
        setattr(self, name, self._define_struct(name) if name in self._structs else self._load_command(name))
        return getattr(self, name)

    def get_type(self, type_name: str) -> Any:
        if type_name.endswith("]"):
            element_type, _, dimensions = type_name.partition("[")
            length, _, inner_dimensions = dimensions.partition("]")
            return self.get_type(element_type + inner_dimensions) * int(length)
        if type_name in self._structs:
            return getattr(self, type_name)
        type_name = _TYPE_ALIASES.get(type_name, type_name)
        return ctypes.c_void_p if type_name.endswith("*") else getattr(ctypes, f"c_{type_name}")

    def create_array(self, element_type: str, length: int) -> VulkanObject:
        array_type = self.get_type(element_type) * length
        return array_type(*(self.get_type(element_type)() for _ in range(length)))

    def convert_pointee(self, pointer_type: str, value: Any) -> VulkanObject:
        """Return `value` as a ctypes object whose address can be passed as a `pointer_type`."""
        if isinstance(value, str | bytes):
            return ctypes.create_string_buffer(value.encode() if isinstance(value, str) else value)
        if isinstance(value, list):
            array_type = self.get_type(pointer_type.removesuffix("*")) * len(value)
            return array_type(*(element.encode() if isinstance(element, str) else element for element in value))
        return value

    def _define_struct(self, name: str) -> type:
        tag, *members = self._structs[name]
        defaults = {"sType": tag} if isinstance(tag, int) else {}
        header = ["sType int32", "pNext void*"] if defaults else []
        declarations = {member: declaration for member, *declaration in map(str.split, header + members)}
        fields = [(member, self.get_type(type_name)) for member, (type_name, *_) in declarations.items()]
        namespace = {"_fields_": fields, "vulkan": self, "defaults": defaults, "declarations": declarations}
        return type(name, (_StructMixin, ctypes.Union if tag == "union" else ctypes.Structure), namespace)

    @cached_property
    def _get_instance_proc_addr(self) -> Any:
        prototype = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p)
        return prototype(("vkGetInstanceProcAddr", load_vulkan_loader()))

    def _load_command(self, name: str) -> Any:
        return_type, *parameters = self._commands[name]
        # In C, an array parameter is a pointer.
        types = [
            type_name.partition("[")[0] + "*" * ("[" in type_name) for _, type_name, *_ in map(str.split, parameters)
        ]
        if not (address := self._get_instance_proc_addr(self.instance, name.encode())):
            raise VulkanError(f"the driver does not provide {name}")
        argument_types = [ctypes.c_void_p if "*" in type_name else self.get_type(type_name) for type_name in types]
        function = ctypes.CFUNCTYPE(None if return_type == "void" else self.get_type(return_type), *argument_types)
        return partial(self._call_command, name, function(address), types)

    def _call_command(self, name: str, function: Any, types: list[str], *arguments: Any) -> Any:
        return_type, *_, last_parameter = self._commands[name]
        call, output_type = partial(self._call_command, name, function, types, *arguments), types[-1][:-1]
        if len(types) - len(arguments) == 1 and len(last_parameter.split()) == 2:
            call(outputs := self.create_array(output_type, 1))
            return outputs[0]
        if len(types) - len(arguments) == 2:
            call(count := ctypes.c_uint32(), None)
            call(count, outputs := self.create_array(output_type, count.value))
            return outputs[: count.value]
        values = [
            ctypes.byref(self.convert_pointee(type_name, value)) if "*" in type_name and value is not None else value
            for type_name, value in zip(types, arguments, strict=True)
        ]
        result = function(*values)
        if return_type == "VkResult" and result < 0:
            codes = {value: code for code, value in self.enums["VkResult"].items()}
            raise VulkanError(f"{name} returned {codes.get(result, result)}")
        return result


vk = VulkanBinding(json.loads((Path(__file__).parent / "generated/vulkan.json").read_bytes()))
