"""A damaged checkpoint is refused, or gives tensors that lie inside their memory."""

import collections
import io
import pickle
import pickletools
import struct
import zipfile

import gradsmith

NUMBERS = (0, 1, -1, 2, 7, 255, 2**31 - 1, 2**31, 2**40, 2**62, 2**63 - 1, 2**63, -(2**63), 2**80)
STRAYS = (None, True, 1.5, "cuda:9", "", b"", (), (1, 2), [], {})


def checkpoint(**options):
    weight = gradsmith.arange(12.0).view(3, 4)
    state = collections.OrderedDict(weight=weight, tied=weight.t()[1:], count=gradsmith.tensor(3), none=weight[:0])
    extras = [gradsmith.nn.Parameter(weight.double()), weight > 3, weight.shape, weight.dtype, weight.device, {1, 2}]
    gradsmith.save({"model": state, "extras": extras, "rate": 0.1}, file := io.BytesIO(), **options)
    return file.getvalue()


WHOLE, OLDER = checkpoint(), checkpoint(_use_new_zipfile_serialization=False)
with zipfile.ZipFile(io.BytesIO(WHOLE)) as archive:
    MEMBERS = {name: archive.read(name) for name in archive.namelist()}
(PICKLE,) = (name for name in MEMBERS if name.endswith(".pkl"))
STARTS = [start for _, _, start in pickletools.genops(MEMBERS[PICKLE])]
STEPS = [MEMBERS[PICKLE][start:end] for start, end in zip(STARTS, [*STARTS[1:], None], strict=True)]
COUNTS = [i for i, step in enumerate(STEPS) if step[:1] in (pickle.BININT, pickle.BININT1, pickle.BININT2)]


def damage_bytes(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at = rng.randrange(len(data) + 1)
        match rng.randrange(5):
            case 0:
                del data[at : at + rng.choice([1, 8, len(data)])]
            case 1:
                data[at : at + 4] = struct.pack("<I", rng.choice(NUMBERS) % 2**32)
            case _:
                data[at : at + 1] = rng.randbytes(1)
    return bytes(data)


def damage_pickle(rng):
    steps = list(STEPS)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.choice(COUNTS) if rng.random() < 0.6 else rng.randrange(len(steps))
        value = pickletools.optimize(pickle.dumps(rng.choice(NUMBERS + NUMBERS + STRAYS), 2))[2:-1]
        steps[at] = rng.choice([value, value, value, rng.choice(STEPS), steps[at] + rng.choice(STEPS), b""])
    return b"".join(steps)


def damaged(rng):
    if rng.random() < 0.5:
        return damage_bytes(rng, rng.choice([WHOLE, OLDER]))
    members, name = dict(MEMBERS), rng.choice(list(MEMBERS))
    match rng.randrange(8):
        case 0:
            del members[name]
        case 1:
            members[name] = damage_bytes(rng, members[name])
        case 2:
            members[PICKLE] = damage_bytes(rng, members[PICKLE])
        case _:
            members[PICKLE] = damage_pickle(rng)
    with zipfile.ZipFile(file := io.BytesIO(), "w", rng.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def check(value, depth=0):
    if isinstance(value, gradsmith.Tensor) and value.numel():
        last = value.storage_offset() + sum((n - 1) * step for n, step in zip(value.shape, value.stride(), strict=True))
        assert 0 <= last * value.itemsize < value.untyped_storage().nbytes()
        value[(-1,) * value.ndim].item()
    elif isinstance(value, dict | list | tuple) and depth < 5:
        for item in value.values() if isinstance(value, dict) else value:
            check(item, depth + 1)


def run_case(rng):
    try:
        loaded = gradsmith.load(io.BytesIO(damaged(rng)))
    except (RuntimeError, pickle.UnpicklingError, EOFError):
        return False
    check(loaded)
    return True
