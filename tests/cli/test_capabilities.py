from rgpu_core.spirv.names import parse_capability


def test_capabilities_lists_canonical_names(cli):
    names = [row["name"] for row in cli("capabilities", "--json").document["capabilities"]]
    assert {"Shader", "Int64", "RayQueryKHR", "CacheControlsINTEL"} <= set(names)
    assert list(map(parse_capability, names)) == names


def test_capabilities_filters_by_text(cli):
    _, *lines = cli("capabilities", "INT64").stdout.splitlines()
    assert [line.split()[0] for line in lines] == ["Int64", "Int64Atomics", "Int64ImageEXT"]
