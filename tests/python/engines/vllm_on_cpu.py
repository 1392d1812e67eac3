"""Starts `vllm`, whose wheel has no CPU kernels, with PyTorch in the place of those kernels.

Only arithmetic is replaced, and only for greedy decoding. The scheduler, the KV cache and the
connectors are vLLM's own. The functions follow vllm._cpu_ops in the release of scripts/deps.
"""

import torch
from vllm import _cpu_ops
from vllm.platforms import CpuArchEnum
from vllm.platforms.cpu import CpuPlatform


def replaces(function):
    assert hasattr(_cpu_ops, function.__name__), f"vLLM no longer has {function.__name__}"
    setattr(_cpu_ops, function.__name__, function)
    return function


def batch(requests, starts):
    """Yields each request's place in the batch, its index in the state, and its tokens' slice."""
    bounds = starts.tolist()
    for place, request in enumerate(requests.tolist()):
        yield place, request, slice(bounds[place], bounds[place + 1])


@replaces
def gather_block_table_cpu(blocks, gathered, requests, _counts, padded_rows):
    gathered[:padded_rows] = 0
    gathered[: len(requests)] = blocks[requests]


@replaces
def compute_slot_mapping_cpu(blocks, slots, requests, starts, positions, block_size, on, padding):
    slots.fill_(padding)
    for _, request, tokens in batch(requests, starts):
        if on and request >= 0:
            block, within = positions[tokens] // block_size, positions[tokens] % block_size
            slots[tokens] = blocks[request, block].long() * block_size + within


@replaces
def prepare_prefill_inputs_cpu(inputs, _next, requests, starts, history, prompt_lengths, computed):
    for _, request, tokens in batch(requests, starts):
        if computed[request] < prompt_lengths[request]:
            inputs[tokens] = history[request, int(computed[request]) :][
                : tokens.stop - tokens.start
            ]


@replaces
def prepare_pos_seq_lens_cpu(requests, starts, computed, positions, lengths):
    lengths.zero_()
    for place, request, tokens in batch(requests, starts):
        first = int(computed[request])
        lengths[place] = end = first + tokens.stop - tokens.start
        positions[tokens] = torch.arange(first, end)


@replaces
def combine_sampled_and_draft_tokens_cpu(inputs, requests, latest, starts, lengths, prompts, *_):
    for place, request, tokens in batch(requests, starts):
        if lengths[place] > prompts[request]:
            inputs[tokens.stop - 1] = int(latest[request])
    return starts[1 : len(requests) + 1].long() - 1


@replaces
def post_update_cpu(
    requests, computed, latest, _bins, sampled, counts, _cut, starts, history, ends
):
    for place, request in enumerate(requests.tolist()):
        if request >= 0 and counts[place]:
            latest[request] = history[request, ends[request]] = int(sampled[place, 0])
            ends[request] += 1
        if request >= 0 and starts is not None:
            computed[request] += starts[place + 1] - starts[place]


@replaces
def gumbel_sample_cpu(logits, *_):
    return logits.argmax(-1)


@replaces
def cpu_attn_get_scheduler_metadata(**_):
    return None


@replaces
def cpu_attn_reshape_and_cache(keys, values, key_cache, value_cache, slots, *_, **__):
    _, heads, block_size, width = key_cache.shape
    real = (slots >= 0).nonzero().flatten()
    block, within = slots[real] // block_size, slots[real] % block_size
    for new, cache in (keys, key_cache), (values, value_cache):
        cache[block, :, within] = new[real].view(len(real), heads, width)


@replaces
def cpu_attention_with_kv_cache(
    query, key_cache, value_cache, output, query_start_loc, seq_lens, scale, block_table, **_
):
    block_size = key_cache.shape[2]
    for place, length, tokens in batch(seq_lens[: len(query_start_loc) - 1], query_start_loc):
        if count := tokens.stop - tokens.start:
            blocks = block_table[place, : (length + block_size - 1) // block_size].long()
            keys, values = (
                cache[blocks].transpose(0, 1).flatten(1, 2)[:, :length]
                for cache in (key_cache, value_cache)
            )
            causal = torch.ones(count, length, dtype=torch.bool).tril(length - count)
            attended = torch.nn.functional.scaled_dot_product_attention(
                query[tokens].transpose(0, 1), keys, values, causal, scale=scale, enable_gqa=True
            )
            output[tokens] = attended.transpose(0, 1).reshape(output[tokens].shape)


torch.ops._C.init_cpu_memory_env = lambda *_: None
# On x86 vLLM needs a Triton for CPUs, which is not published. Other architectures do without.
CpuPlatform.get_cpu_architecture = classmethod(lambda _: CpuArchEnum.OTHER)
# With a topology, every engine would bind itself to the same core.
CpuPlatform.discover_numa_topology = classmethod(lambda _: [])

if __name__ == "__main__":
    from vllm.entrypoints.cli.main import main

    main()
