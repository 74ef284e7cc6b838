"""The kernels of vLLM's CPU model runner, for greedy decoding of a dense model without drafts.

Each takes the arguments of the kernel of its name. A batch is a flat run of tokens, which
query_start_loc cuts into requests, and idx_mapping gives each request's row in the runner's tables.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING

from wrapt import when_imported

if TYPE_CHECKING:
    from torch import Tensor

KERNELS: dict[str, Callable[..., object]] = {}


def kernel(function: Callable[..., object]) -> Callable[..., object]:
    KERNELS[function.__name__] = function
    return function


def requests(idx_mapping: Tensor, query_start_loc: Tensor) -> Iterator[tuple[int, int, slice]]:
    """Yields each request's place in the batch, its row, and its tokens."""
    bounds = query_start_loc.tolist()
    for place, row in enumerate(idx_mapping.tolist()):
        yield place, row, slice(bounds[place], bounds[place + 1])


@kernel
def gather_block_table_cpu(block_table: Tensor, output: Tensor, idx_mapping: Tensor, num_blocks: Tensor, _padded: int) -> None:
    for place, row in enumerate(idx_mapping.tolist()):
        used = slice(int(num_blocks[row]))
        output[place, used] = block_table[row, used]


@kernel
def compute_slot_mapping_cpu(
    block_table: Tensor, slots: Tensor, idx_mapping: Tensor, query_start_loc: Tensor,
    positions: Tensor, block_size: int, enabled: bool, padding: int,
) -> None:
    slots[:] = padding
    if not enabled:
        return
    for _, row, tokens in requests(idx_mapping, query_start_loc):
        blocks = block_table[row].long()[positions[tokens] // block_size]
        slots[tokens] = blocks * block_size + positions[tokens] % block_size


def compute_slot_mapping_kernel_impl(
    query_start_loc: Tensor, positions: Tensor, block_table: Tensor, slots: Tensor, block_size: int,
) -> None:
    """The same for the runner of vLLM 0.33, whose rows are in the order of the batch."""
    rows = query_start_loc.new_tensor(range(len(query_start_loc) - 1))
    compute_slot_mapping_cpu(block_table, slots, rows, query_start_loc, positions, block_size, True, -1)


@kernel
def prepare_prefill_inputs_cpu(
    input_ids: Tensor, next_prefill_tokens: Tensor, idx_mapping: Tensor, query_start_loc: Tensor,
    all_token_ids: Tensor, prefill_len: Tensor, computed: Tensor,
) -> None:
    for _, row, tokens in requests(idx_mapping, query_start_loc):
        remaining = all_token_ids[row, int(computed[row]):int(prefill_len[row])]
        count = tokens.stop - tokens.start
        if len(remaining) > 0:
            input_ids[tokens] = all_token_ids[row, int(computed[row]):][:count]
        if len(remaining) > count:
            next_prefill_tokens.view(-1)[row] = remaining[count]


@kernel
def prepare_pos_seq_lens_cpu(idx_mapping: Tensor, query_start_loc: Tensor, computed: Tensor, positions: Tensor, seq_lens: Tensor) -> None:
    seq_lens[:] = 0
    for place, row, tokens in requests(idx_mapping, query_start_loc):
        first = int(computed[row])
        seq_lens[place] = length = first + tokens.stop - tokens.start
        positions[tokens] = positions.new_tensor(range(first, length))


@kernel
def combine_sampled_and_draft_tokens_cpu(
    input_ids: Tensor, idx_mapping: Tensor, last_sampled: Tensor, query_start_loc: Tensor,
    seq_lens: Tensor, prefill_len: Tensor, *_drafts: object,
) -> Tensor:
    """Feeds each decoding request its last sample, and returns the tokens whose logits are wanted."""
    wanted = []
    for place, row, tokens in requests(idx_mapping, query_start_loc):
        wanted.append(tokens.stop - 1)
        if seq_lens[place] > prefill_len[row]:
            input_ids[wanted[-1]] = last_sampled.view(-1)[row]
    return idx_mapping.new_tensor(wanted).long()


@kernel
def post_update_cpu(
    idx_mapping: Tensor, computed: Tensor, last_sampled: Tensor, _bin_counts: Tensor | None, sampled: Tensor,
    num_sampled: Tensor, num_rejected: Tensor, query_start_loc: Tensor | None, all_token_ids: Tensor, total_len: Tensor,
) -> None:
    for place, row in enumerate(idx_mapping.tolist()):
        if row < 0:
            continue
        new = sampled[place, :int(num_sampled[place])]
        if len(new) > 0:
            all_token_ids[row, int(total_len[row]):][:len(new)] = new
            last_sampled.view(-1)[row] = new[-1]
            total_len[row] += len(new)
        if query_start_loc is not None:
            computed[row] += query_start_loc.diff()[place] - num_rejected[place]


@kernel
def gumbel_sample_cpu(logits: Tensor, *_sampling: object) -> Tensor:
    return logits.argmax(dim=-1)


@kernel
def cpu_attn_get_scheduler_metadata(*_args: object, **_kwargs: object) -> None:
    """The attention below needs no plan."""


@kernel
def cpu_attn_reshape_and_cache(
    key: Tensor, value: Tensor, key_cache: Tensor, value_cache: Tensor, slots: Tensor, *_args: object, **_kwargs: object,
) -> None:
    """A cache is indexed by block, head, token and channel."""
    tokens = (slots[:len(key)] >= 0).nonzero().flatten()
    for new, cache in (key, key_cache), (value, value_cache):
        block_size = cache.shape[2]
        cache[slots[tokens] // block_size, :, slots[tokens] % block_size] = new[tokens].to(cache.dtype)


@kernel
def cpu_attention_with_kv_cache(
    *, query: Tensor, key_cache: Tensor, value_cache: Tensor, output: Tensor,
    query_start_loc: Tensor, seq_lens: Tensor, scale: float, block_table: Tensor, **_options: object,
) -> None:
    from torch.nn.functional import scaled_dot_product_attention

    block_size = key_cache.shape[2]
    for place, length, tokens in requests(seq_lens, query_start_loc):
        count = tokens.stop - tokens.start
        if count == 0:
            continue
        past = seq_lens.new_tensor(range(length)).long()
        blocks = block_table[place].long()[past // block_size]
        keys, values = (cache[blocks, :, past % block_size] for cache in (key_cache, value_cache))
        visible = past <= past[-count:, None]
        by_head = (tensor.float().transpose(0, 1) for tensor in (query[tokens], keys, values))
        attended = scaled_dot_product_attention(*by_head, attn_mask=visible, scale=scale, enable_gqa=True)
        output[tokens] = attended.transpose(0, 1).reshape_as(output[tokens])


@when_imported("vllm._cpu_ops")
@when_imported("vllm._custom_ops")
def replace_kernels(module: ModuleType) -> None:
    vars(module).update({name: function for name, function in KERNELS.items() if hasattr(module, name)})


@when_imported("vllm.platforms.cpu")
def choose_portable_runner(module: ModuleType) -> None:
    import torch

    # On x86, vLLM would pick a runner that needs Triton for CPUs.
    module.CpuPlatform.get_cpu_architecture = classmethod(lambda _: module.CpuArchEnum.OTHER)
    module.CpuPlatform.import_kernels = classmethod(lambda _: None)
    torch.ops._C.init_cpu_memory_env = lambda *_: None
    torch.ops._C.greedy_argmax = gumbel_sample_cpu
    torch.ops._C.compute_slot_mapping_kernel_impl = compute_slot_mapping_kernel_impl


@when_imported("vllm.model_executor.layers.utils")
def use_plain_matrix_products(module: ModuleType) -> None:
    vars(module)["check_cpu_sgl_kernel"] = lambda *_: False


class TokenMajor:
    """Stands for a cache whose blocks hold a token's heads together, which vLLM's CPU attention cannot view as it wants."""

    def __init__(self, cache: Tensor) -> None:
        self.cache, self.size, self.numel = cache, cache.size, cache.numel

    def view(self, _shape: object) -> TokenMajor:
        return self

    def chunk(self, parts: int, dim: int) -> tuple[Tensor, ...]:
        return self.cache.chunk(parts, dim=dim + 1)


@when_imported("vllm.v1.attention.backends.cpu_attn")
def accept_both_layouts(module: ModuleType) -> None:
    """The GPU backends do."""
    if os.environ.get("VLLM_KV_CACHE_LAYOUT") != "NHD":
        return
    module.CPUAttentionBackend.supported_kv_cache_layouts = classmethod(lambda _: (module.KVCacheLayout.LBNHC,))

    def with_stand_in(method: Callable[..., object]) -> Callable[..., object]:
        return lambda *args, **kwargs: method(*(TokenMajor(arg) if getattr(arg, "ndim", 0) == 4 else arg for arg in args), **kwargs)

    for name in "forward", "do_kv_cache_update":
        setattr(module.CPUAttentionBackendImpl, name, with_stand_in(getattr(module.CPUAttentionBackendImpl, name)))
