"""The register writes that make the accelerator run a plan."""

from dataclasses import dataclass

from eetdeploy.targets.max78000.geometry import COLUMN_BITS, LANES, QUADRANT
from eetdeploy.targets.max78000.plan import Placed, Plan, bit_map, share_of

ALWAYS_ON_CONTROL = 0x5000_1000
CLOCKS_ON, PACKED_WEIGHTS, RUN, WAIT_FOR_MASTER, ROUND_AVERAGES = 1 << 3, 1 << 20, 1, 0x800, 1 << 13
SRAM_TIMING = 0x40E
MEMORY_WORDS = 0x2000
WIDTH_CODES = {8: 0, 1: 1, 2: 2, 4: 3}
# Each register's number, in the order in which the vendor's programs write them.
LAYER_REGISTERS = {
    "RCNT": 0, "CCNT": 1, "PRCNT": 3, "PCCNT": 4, "STRIDE": 5, "WPTR_BASE": 6, "WPTR_TOFF": 7, "WPTR_MOFF": 8,
    "WPTR_CHOFF": 9, "RPTR_BASE": 10, "LCTRL0": 11, "LCTRL1": 20, "MCNT": 12, "ONED": 2, "TPTR": 13, "POST": 15,
    "EN": 14,
}  # fmt: skip


@dataclass(frozen=True)
class Write:
    address: int
    value: int
    label: str


def quadrant_base(quadrant: int) -> int:
    return 0x5010_0000 + 0x40_0000 * quadrant


def init_writes(plan: Plan) -> list[Write]:
    writes = [Write(ALWAYS_ON_CONTROL, 0, "always-on control")]
    for quadrant in plan.quadrants:
        values = {"CTRL": CLOCKS_ON | PACKED_WEIGHTS, "SRAM timing": SRAM_TIMING, "LCNT_MAX": len(plan.layers) - 1}
        writes += [
            Write(quadrant_base(quadrant) + 4 * index, value, f"quadrant {quadrant} {name}")
            for index, (name, value) in enumerate(values.items())
            if value
        ]
    return writes


def start_writes(plan: Plan) -> list[Write]:
    ready = CLOCKS_ON | PACKED_WEIGHTS | ROUND_AVERAGES * plan.rounds_averages
    waiting = [
        Write(quadrant_base(q), ready | WAIT_FOR_MASTER | RUN * (q > 0), f"quadrant {q} waits") for q in plan.quadrants
    ]
    return [*waiting, Write(quadrant_base(0), ready | RUN, "the master starts")]


def layer_writes(plan: Plan) -> list[Write]:
    """Every layer is programmed in every quadrant of the network. Zeros are left to the reset."""
    writes = []
    for index, placed in enumerate(plan.layers):
        for quadrant in plan.quadrants:
            values = _input_side(placed) | _output_side(placed, quadrant) | _arithmetic(placed, quadrant)
            for name, number in LAYER_REGISTERS.items():
                if values.get(name):
                    address = quadrant_base(quadrant) + 0x10 + 0x80 * number + 4 * index
                    writes.append(Write(address, values[name], f"{placed.name}, quadrant {quadrant}, {name}"))
    return writes


def _input_side(placed: Placed) -> dict[str, int]:
    g, layer = placed.geometry, placed.geometry.layer
    values = {"RPTR_BASE": placed.in_offset // 4, "ONED": _oned(placed)}
    if g.flattened == 1:
        for name, side in (("RCNT", g.in_shape[1]), ("CCNT", g.in_shape[2])):
            values[name] = layer.pad << 16 | side + 2 * layer.pad - 1
    if layer.pool:
        values |= {"PRCNT": layer.pool.rows - 1, "PCCNT": layer.pool.columns - 1, "STRIDE": layer.pool.stride - 1}
    return values


def _is_pooling(placed: Placed) -> bool:
    pool = placed.geometry.layer.pool
    return pool is not None and pool.rows * pool.columns > 1


def _oned(placed: Placed) -> int:
    g = placed.geometry
    value = placed.time_slots - 1 if g.is_pass else 0
    value |= (g.operands == 1 if g.is_pass else g.layer.kernel == 1) << 8
    if g.operands > 1:
        value |= 1 << 13 | (g.layer.eltwise == "add") << 14 | _is_pooling(placed) << 16
        value |= (not g.is_pass) << 17 | g.operands - 1 << 18
    return value


def _output_side(placed: Placed, quadrant: int) -> dict[str, int]:
    g = placed.geometry
    if g.is_pass:
        first = min(share_of(quadrant, placed.out_processors), default=0)
        return {
            "WPTR_BASE": first // LANES << 13 | placed.out_offset // 4,
            "WPTR_TOFF": MEMORY_WORDS if len(placed.processors) > LANES else 0x800,
        }
    return {
        "WPTR_BASE": placed.out_processors[0] // LANES << 13 | placed.out_offset // 4,
        "WPTR_TOFF": int(g.layer.kernel == 1),
        "WPTR_MOFF": MEMORY_WORDS,
        "WPTR_CHOFF": 0 if g.out_passes == 1 else (g.gap + 1) * (4 if g.layer.wide else 1),
    }


def _arithmetic(placed: Placed, quadrant: int) -> dict[str, int]:
    g, layer = placed.geometry, placed.geometry.layer
    enabled = bit_map(placed.processors) >> QUADRANT * quadrant & 0xFFFF
    if g.is_pass:
        post = 1 << 24 | (g.operands == 1) << 25
        return {"LCTRL0": _lctrl0(placed, quadrant), "LCTRL1": g.gap << 4, "POST": post, "EN": enabled}
    last_pass = g.passes * g.flattened - 1
    first = placed.column * (8 if layer.kernel == 3 else COLUMN_BITS)
    post = abs(layer.shift) << 13 | (layer.shift < 0) << 17 | last_pass // 16 << 18 | WIDTH_CODES[layer.bits] << 22
    post |= (layer.activation == "abs") << 26 | (last_pass >= 16) << 27
    row_buffer = g.out_shape[2] - 1 if layer.kernel == 3 else (last_pass << 16 | 2 * last_pass + 1) * (last_pass >= 16)
    return {
        "LCTRL0": _lctrl0(placed, quadrant),
        "LCTRL1": last_pass % 16 | g.out_passes * (g.gap + 1) - 1 << 4 | (g.slots - 1) * layer.bits << 8,
        "MCNT": first << 16 | first + (g.kernels - 1) * layer.bits,
        "TPTR": row_buffer,
        "POST": post | (1 << 12 | placed.bias_offset) * (quadrant == placed.bias_quadrant),
        "EN": enabled << 16 | enabled,
    }


def _lctrl0(placed: Placed, quadrant: int) -> int:
    g, layer = placed.geometry, placed.geometry.layer
    averaging = _is_pooling(placed) and layer.pool is not None and layer.pool.kind == "avg"
    value = 1 << 5 | g.packed_input << 6 | _is_pooling(placed) << 7 | (not averaging) << 8
    value |= (layer.activation == "relu") << 9 | 1 << 11 | layer.wide << 16
    if quadrant == 0 and not g.is_pass:
        # The master adds up the quadrants that have a share of the sum, be it only the bias.
        value |= sum(1 << 12 + q for q in (1, 2, 3) if share_of(q, placed.processors) or q == placed.bias_quadrant)
    return value
