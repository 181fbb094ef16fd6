"""Ways to change model files as users and publishers do."""

import json

from gguf import GGUFReader, GGUFValueType, GGUFWriter
from safetensors.numpy import load_file, save_file


def edit_json(path, **changes):
    document = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(document | changes))


def edit_tensors(checkpoint, change):
    """`change` takes the tensors by name, and returns the new ones."""
    path = checkpoint / "model.safetensors"
    save_file(change(load_file(path)), path)


def shard(checkpoint):
    path = checkpoint / "model.safetensors"
    tensors = load_file(path)
    places = {name: f"model-{i % 2 + 1}-of-2.safetensors" for i, name in enumerate(tensors)}
    for filename in set(places.values()):
        save_file(
            {n: t for n, t in tensors.items() if places[n] == filename}, checkpoint / filename
        )
    edit_json(checkpoint / "model.safetensors.index.json", weight_map=places)
    path.unlink()


def rewrite_gguf(source, path, changes=None, edit_arrays=None, **split):
    """Returns the files written. `changes` replaces the values of keys, and `edit_arrays` changes
    a dictionary of F32 arrays in place."""
    reader = GGUFReader(source)
    values = {key: field.contents() for key, field in reader.fields.items()} | (changes or {})
    writer = GGUFWriter(path, values.pop("general.architecture"), **split)
    for key, value in values.items():
        if not key.startswith("GGUF."):
            types = reader.fields[key].types if key in reader.fields else None
            writer.add_key_value(key, value, *(types or [GGUFValueType.get_type(value)]))
    arrays = {tensor.name: tensor.data for tensor in reader.tensors}
    kinds = {tensor.name: tensor.tensor_type for tensor in reader.tensors}
    if edit_arrays:
        edit_arrays(arrays)
    for name, array in arrays.items():
        writer.add_tensor(name, array, raw_dtype=kinds.get(name))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return writer.format_shard_names(path)


def visible(folder):
    """What a pull has left in a folder, apart from its empty lock files."""
    return sorted(path.name for path in folder.glob("*") if path.suffix != ".lock")
