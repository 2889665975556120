"""The fast path for decoding: shared prefixes once, and no work for padding or finished rows.

Rows with one prompt are copies of each other for as long as they also draw the same tokens. Only
the first of them, their leader, is computed. A trained model's seeds mostly stay copies to the end.
"""

import math
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention

from cooptune.models.interface import Request
from cooptune.models.local.attention import (
    Layer,
    Layout,
    Span,
    products_are_faster,
    shared_prefixes,
)
from cooptune.models.local.chat import shared_length
from cooptune.models.local.decoding import Decoding, Logits
from cooptune.models.local.kept_prompts import KeptPrompts

LENGTH_SPREAD = 1.25
"""A block's longest prompt is at most this many times its shortest."""
FULL_ENOUGH = 0.6
"""Matrix products must read a block's whole width, or copy it. From this share on, that pays."""


class _CacheBlock:
    """The keys and values of rows of similar length, allocated once and aligned at the right."""

    def __init__(
        self, model: Any, rows: Mapping[int, Decoding], leaders: Container[int], slots: int
    ) -> None:
        config = model.config
        self.members = [index for index in rows if index in leaders]
        """The row in each slot. There are slots to spare for copies that part."""
        self.column = max(len(row.prompt) for row in rows.values())
        self.offsets = {index: self.column - len(row.prompt) for index, row in rows.items()}
        width = self.column + max(row.room for row in rows.values())
        size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        shape = (config.num_hidden_layers, 2, slots, config.num_key_value_heads, width, size)
        self.store = torch.empty(shape, dtype=model.dtype, device=model.device)
        # A mask does not hide a NaN, so the places before the shorter prompts are cleared.
        self.store[:, :, : len(self.members), :, : max(self.offsets.values())] = 0
        self.is_read_whole = False
        self.bias = self.store.new_zeros(slots, 1, 1, math.ceil(width / 16) * 16)
        for slot, index in enumerate(self.members):
            self.bias[slot, ..., : self.offsets[index]] = -torch.inf

    def sequence(self, index: int) -> torch.Tensor:
        """A view of one row: (layers, key or value, 1, heads, positions, size)."""
        slot = self.members.index(index)
        return self.store[:, :, slot : slot + 1, :, self.offsets[index] :]

    def open_column(self) -> None:
        """Make ready for every member's next token."""
        width = self.store.shape[-2]
        if self.is_read_whole:
            self.bias[..., self.column] = 0
        elif products_are_faster(self.store) and self.column >= FULL_ENOUGH * width:
            self.is_read_whole = True
            self.store[:, :, : len(self.members), :, self.column :] = 0
            self.bias[..., self.column + 1 :] = -torch.inf

    def part(self, index: int, leader: int) -> None:
        """Give a row its own copy of what it has shared with its leader so far."""
        self._copy(self.members.index(leader), len(self.members))
        self.members.append(index)

    def keep(self, live: Container[int]) -> None:
        """Fill each finished row's slot from the end, so that live rows stay together."""
        for slot in reversed(range(len(self.members))):
            if self.members[slot] not in live:
                last = len(self.members) - 1
                if slot != last:
                    self._copy(last, slot)
                    self.members[slot] = self.members[last]
                self.members.pop()

    def _copy(self, source: int, target: int) -> None:
        written = self.store if self.is_read_whole else self.store[..., : self.column, :]
        written[:, :, target] = written[:, :, source]
        self.bias[target] = self.bias[source]


@dataclass
class _Piece:
    """The part of one prompt that a prefill pass reads."""

    row: int
    span: Span
    cache: torch.Tensor
    donor: torch.Tensor | None
    """The cache of an earlier row or round, which holds this row's tokens before the span."""


@dataclass
class _Prefill:
    pieces: list[_Piece]

    def attend(
        self, layer: Layer, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor
    ) -> torch.Tensor:
        sizes = [len(piece.span) for piece in self.pieces]
        queries, fresh = query.split(sizes, 2), torch.stack([key, value]).split(sizes, 3)
        outputs = []
        for piece, own_query, own in zip(self.pieces, queries, fresh, strict=True):
            span = piece.span
            cache = piece.cache[layer.number, ..., : span.end, :]
            if piece.donor is not None:
                cache[..., : span.start, :] = piece.donor[layer.number, ..., : span.start, :]
            cache[..., span.start :, :] = own
            outputs.append(span.attend(layer, own_query, cache[0], cache[1]))
        return torch.cat(outputs, 1)


@dataclass
class _Step:
    blocks: list[_CacheBlock]

    def attend(
        self, layer: Layer, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor
    ) -> torch.Tensor:
        sizes = [len(block.members) for block in self.blocks]
        # Query heads that share a key head act as its positions, so keys are never repeated.
        queries = query.reshape(len(query), key.shape[1], -1, key.shape[-1]).split(sizes)
        fresh = torch.stack([key, value]).split(sizes, 1)
        outputs = []
        for block, own_query, own in zip(self.blocks, queries, fresh, strict=True):
            rows, end = len(own_query), block.column + 1
            cache, bias = block.store[layer.number, :, :rows], block.bias[:rows]
            cache[..., block.column : end, :] = own
            if hidden := layer.hidden(end):  # Rows end together, so their windows begin together.
                bias = bias.clone()
                bias[..., :hidden] = -torch.inf
            if block.is_read_whole:
                scores = (own_query * layer.scale) @ cache[0].mT + bias[..., : cache.shape[-2]]
                output = scores.softmax(-1) @ cache[1]
            else:
                keys, values = cache[..., :end, :]
                output = scaled_dot_product_attention(
                    own_query, keys, values, bias[..., :end], scale=layer.scale
                )
            outputs.append(output)
        return torch.cat(outputs).reshape(len(query), 1, *query.shape[1::2])


class PackedBatch:
    """The fast path's batch. It reads each distinct prefix once, and drops finished rows."""

    def __init__(
        self,
        model: Any,
        rows: Sequence[Decoding],
        kept: KeptPrompts | None = None,
        shares_copies: bool = True,
        slots: int | None = None,
    ) -> None:
        """`slots` is how many rows may differ at one time. By default all may."""
        self._slots = slots or len(rows)
        self._model, self._kept = model, kept or KeptPrompts(0)
        firsts: dict[tuple[int, ...], int] = {}
        self._leaders = [
            firsts.setdefault(tuple(row.prompt), index) if shares_copies else index
            for index, row in enumerate(rows)
        ]
        self._prompts = {index: rows[index].prompt for index in self._leaders}
        self._requests: dict[int, list[Request]] = {index: [] for index in self._prompts}
        for row, leader in zip(rows, self._leaders, strict=True):
            self._requests[leader].append(row.request)
        groups: list[list[int]] = []
        for index in sorted(range(len(rows)), key=lambda index: len(rows[index].prompt)):
            length = len(rows[index].prompt)
            if not groups or length > LENGTH_SPREAD * len(rows[groups[-1][0]].prompt):
                groups.append([])
            groups[-1].append(index)
        self._blocks = [
            _CacheBlock(
                model,
                {index: rows[index] for index in group},
                self._prompts,
                min(len(group), self._slots),
            )
            for group in groups
        ]

    def prefill(self) -> Logits:
        logits: dict[int, torch.Tensor] = {}
        caches = {row: block.sequence(row) for block in self._blocks for row in block.members}
        for pieces in self._passes(caches):
            ids: list[int] = []
            positions: list[int] = []
            ends = {}
            for piece in pieces:
                prompt, span = self._prompts[piece.row], piece.span
                ids += prompt[span.start : span.end]
                positions += range(span.start, span.end)
                if span.end == len(prompt):
                    ends[piece.row] = len(ids) - 1
            last = torch.tensor(list(ends.values()), dtype=torch.long, device=self._model.device)
            output = self._forward([ids], [positions], _Prefill(pieces), last)
            logits.update(zip(ends, output[0], strict=True))
        for row, prompt in self._prompts.items():
            self._kept.keep(self._requests[row], prompt, caches[row][..., : len(prompt), :])
        places = {row: place for place, row in enumerate(logits)}
        return Logits(torch.stack(list(logits.values())), [places[row] for row in self._leaders])

    def _passes(self, caches: Mapping[int, torch.Tensor]) -> Iterator[list[_Piece]]:
        """Cut the unshared tokens into passes that fill the device but not its memory."""
        capacity = 8192 if self._model.device.type == "cuda" else 1024
        pieces: list[_Piece] = []
        room, previous = capacity, None
        leaders = list(self._prompts)
        for place, start in shared_prefixes(list(self._prompts.values())):
            row = leaders[place]
            donor = previous if start else None
            kept = self._kept.take(self._requests[row])
            if kept and (known := shared_length(kept.ids, self._prompts[row][:-1])) > start:
                start, donor = known, kept.cache
            while start < len(self._prompts[row]):
                end = min(len(self._prompts[row]), start + room)
                pieces.append(_Piece(row, Span(start, end), caches[row], donor))
                room, start, donor = room - (end - start), end, None
                if not room:
                    yield pieces
                    pieces, room = [], capacity
            previous = caches[row]
        if pieces:
            yield pieces

    def step(self, tokens: dict[int, int]) -> Logits:
        self._part_copies(tokens)
        for block in self._blocks:
            block.keep(tokens)
        self._blocks = [block for block in self._blocks if block.members]
        for block in self._blocks:
            block.open_column()
        positions = {
            row: [block.column - block.offsets[row]]
            for block in self._blocks
            for row in block.members
        }
        ids = [[tokens[row]] for row in positions]
        logits = self._forward(ids, list(positions.values()), _Step(self._blocks), 1)
        for block in self._blocks:
            block.column += 1
        places = {row: place for place, row in enumerate(positions)}
        return Logits(logits[:, 0], [places[self._leaders[row]] for row in tokens])

    def _part_copies(self, tokens: dict[int, int]) -> None:
        """Copies that drew one token stay together, led by the first of them. Any that find no slot
        to part into are taken out of `tokens`."""
        firsts: dict[tuple[int, int], int] = {}
        for row in sorted(tokens):
            old = self._leaders[row]
            parts = row != old and (old, tokens[row]) not in firsts
            if parts and sum(len(block.members) for block in self._blocks) >= self._slots:
                del tokens[row]
                continue
            self._leaders[row] = firsts.setdefault((old, tokens[row]), row)
            if parts:
                next(block for block in self._blocks if row in block.offsets).part(row, old)

    def _forward(
        self, ids: list[list[int]], positions: list[list[int]], layout: Layout, keep: Any
    ) -> torch.Tensor:
        return self._model(
            input_ids=torch.tensor(ids, device=self._model.device),
            position_ids=torch.tensor(positions, device=self._model.device),
            layout=layout,
            use_cache=False,
            logits_to_keep=keep,
        ).logits
