"""Trains one network on a plan, in the training loop."""

import copy
import logging
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import keras
import numpy as np

from textclf.callbacks import ConvAlgorithmFallback
from textclf.devices.memory import return_freed_memory
from textclf.devices.selection import Device
from textclf.encoders.states import StoreWithStates
from textclf.findings import warn_all
from textclf.model.engines.running import logits_and_vectors, raw_logits
from textclf.model.member import Member
from textclf.model.records import TrainerDetails
from textclf.networks.build import in_network_order, new_network, restored_network, set_initial_logits, weight_arrays
from textclf.networks.keras_engine import KerasEngine
from textclf.networks.recovery import Recovery
from textclf.support.budget import TimeBudget
from textclf.support.stop import Stop
from textclf.text.batching import batch_count
from textclf.text.tokenizer import Tokenizer
from textclf.text.windows import MEAN
from textclf.training.context import Interrupted, RunContext
from textclf.training.loop.batches import BatchSource, InMemoryBatches, StreamedBatches
from textclf.training.loop.checkpoint import State
from textclf.training.loop.loop import Loop
from textclf.training.loop.losses import make_row_loss
from textclf.training.loop.pacing import keep_within
from textclf.training.loop.precision import compute_type, computing_in
from textclf.training.loop.replicas import Replicas
from textclf.training.loop.schedule import planned_steps
from textclf.training.planning.plan import Plan
from textclf.training.replay.groups import rows_to_summarize
from textclf.training.replay.relabelling import refuse_relabelling
from textclf.training.replay.vector_summary import VectorSummary
from textclf.training.trainers.epoch_validation import ClassifierValidation
from textclf.training.trainers.fine_tuning import from_frozen_states, load_pretrained, rate_factors
from textclf.training.trainers.frozen_head import HeadFitter, shared_encoder, side_tokens
from textclf.training.trainers.linear_branch import (
    add_branch,
    branch_shares,
    clear_branch,
    for_each_logit,
    network_architecture,
    solve_branch,
)
from textclf.training.trainers.network_update import NetworkUpdate, start_from_earlier
from textclf.training.trainers.output import OVERFLOW, TrainerOutput, epochs_compared
from textclf.training.trainers.prototypes import fit_prototypes, validation_remoteness
from textclf.training.trainers.token_features import USUAL_SHARES, branch_norms, network_summary, token_features

logger = logging.getLogger("textclf")

# The trained encoder reads this many once more, to place the training texts among its vectors.
_PROTOTYPE_TOKENS = 20_000


class NetworkTrainer:
    """Makes the tokenizer, the network and its loop. After a `first_fit`, it trains on the validation rows too.

    With the first fit's member as `start`, it goes on from that, on those rows and as many of the others.

    Making one raises `Interrupted` if the run is stopped while an encoder's frozen blocks are computed.
    """

    def __init__(
        self,
        plan: Plan,
        context: RunContext,
        *,
        device: Device,
        replicas: Replicas,
        run_clock: TimeBudget,
        first_fit: TrainerDetails | None = None,
        start: Member | None = None,
    ) -> None:
        settings, space, user, refit = plan.settings, plan.space, context.user, first_fit is not None
        self._architecture = network_architecture(plan, context)
        self._shares = first_fit.get("branch_shares") if first_fit else None
        self._plan, self._context, self._device, self._run_clock = plan, context, device, run_clock
        self._rows = rows = plan.labelled_rows if refit else plan.training_rows
        self._tokenizer = tokenizer = plan.tokenizer(rows)
        self._store, self._start = tokenizer.encode(plan.texts), start
        rows = _validation_rows_and_as_many(plan) if start else rows
        with computing_in(compute_type(settings)):
            network = new_network(settings, self._architecture, tokenizer, len(space.classes), user.builder)
        if user.builder is None and not plan.replays:
            starts = [own.space.initial_logits(own.y[rows[own.has_target(rows)]]) for own in plan.by_target]
            set_initial_logits(network, np.concatenate(starts))
        self._network, self._recovery = network, self._default_recovery(network)
        for callback in reversed(user.callbacks):
            if isinstance(callback, ConvAlgorithmFallback):
                self._recovery.fallback = callback
        self._engine, self._setup_clock = KerasEngine(network, self._recovery), TimeBudget()
        if user.builder is not None and self._depends_on_padding():
            self._fix_length()
        forward = self._without_frozen_blocks() if self._keeps_frozen_states() else network
        if "solved_buckets" in self._architecture:
            forward = keras.Model(network.input, network.get_layer("logits").output)
        scoring = self._engine if forward is network else KerasEngine(forward, self._recovery)
        self._update = NetworkUpdate(plan, network, scoring, tokenizer, self._store) if plan.replays else None
        data: BatchSource
        if self._update:
            data = self._update.batches(rows)
        elif plan.stream:
            data = StreamedBatches(plan.stream, space, refit=refit)
        else:
            targets = plan.y if plan.soft_targets is None else plan.soft_targets
            targets = plan.with_target_weights(targets) if plan.targets else targets
            data = InMemoryBatches(
                store=self._store, rows=rows, targets=targets, weights=plan.weights, place=plan.place
            )
        self._findings = warn_all(tokenizer.truncation_findings(data.store.truncated_rows, len(data.store)))
        validates = not refit and len(plan.validation_rows) > 0
        self._validation = ClassifierValidation(plan, self._store, scoring, context.group) if validates else None
        self.loop = Loop(
            network=network,
            data=data,
            row_loss=make_row_loss(
                space, settings.label_smoothing, user.loss, weighted=bool(np.ptp(plan.weights[rows])) or plan.replays
            ),
            settings=settings,
            context=context,
            recovery=self._recovery,
            learning_rate=plan.initialization.learning_rate,
            rate_factors=rate_factors(network, settings.layer_decay),
            replicas=replicas,
            validation=self._validation,
            refit_epochs=first_fit["best_epoch"] if first_fit else None,
            run_clock=run_clock,
            forward=forward,
        )
        sizes = f"{network.count_params():,} weights, {tokenizer.vocabulary_size:,} tokens in the vocabulary"
        logger.info("Network: %s, %s.", settings.builder, sizes)

    def train(self, resume_from: State | None) -> TrainerOutput:
        if not (resume_from or self._initialize()):
            return TrainerOutput(Stop("interrupted", "Interrupted before the first step."))
        try:
            stop = self.loop.run(resume_from)
        finally:
            # The optimizer's moments are twice the size of the network, and of no use after the run.
            self._network.optimizer = None
            # The fallback may be the user's own object, which a later fit will point at another network.
            self._recovery.fallback = copy.copy(self._recovery.fallback)
        return self._output(stop)

    def _keeps_frozen_states(self) -> bool:
        """Whether it pays to compute the frozen blocks of an encoder once for all rows, and not in each epoch."""
        plan, context = self._plan, self._context
        if not plan.initialization.encoder or plan.stream or context.group.size > 1:
            return False
        depth, encoder = self._network.get_layer("encoder").freeze_layers, shared_encoder(plan, context)
        per_epoch = batch_count(len(self._rows), plan.settings.batch_size)
        is_limited = plan.settings.time_budget or context.allowance
        pays = planned_steps(plan.settings, per_epoch) >= 2 * per_epoch and not is_limited
        return depth > 0 and (pays or encoder.kept_depth == depth) and encoder.keep_states(depth)

    def _without_frozen_blocks(self) -> keras.Model:
        logger.info("Computing the frozen blocks.")
        encoder = shared_encoder(self._plan, self._context)
        self._store = encoder.store_with_states()
        encoder.close()
        return from_frozen_states(self._network, self._network.output)

    def _initialize(self) -> bool:
        """Load pretrained weights, and fit the schedule to a search's allowance. False if that was interrupted."""
        plan, group = self._plan, self._context.group
        if self._start:
            self._network.set_weights(in_network_order(self._network, self._start.weights))
            return True
        if not plan.initialization.earlier:
            load_pretrained(self._network, plan.initialization, self._tokenizer)
        elif not self._update:
            start_from_earlier(self._network, plan, self._tokenizer)
        # Only the chief fits the head. The loop hands it to the other workers.
        if plan.initialization.encoder and not all(group.gather(not group.is_chief or self._fit_head())):
            return False
        if self._context.allowance:
            keep_within(self.loop, self._context.allowance, self._validation_tokens(), self._closing_tokens())
        else:
            self.loop.position.seconds += self._setup_clock.elapsed
        return True

    def _validation_tokens(self) -> int:
        return int(self._store.lengths(self._plan.validation_rows).sum()) if self._validation else 0

    def _closing_tokens(self) -> float:
        """What an encoder reads after its last epoch, as tokens that pass through as many blocks as in validation."""
        if not self._plan.initialization.encoder:
            return 0
        encoder = self._network.get_layer("encoder")
        blocks = len(encoder.blocks) - encoder.freeze_layers * isinstance(self._store, StoreWithStates)
        in_whole = side_tokens(self._plan, self._tokenizer) * len(encoder.blocks) / max(1, blocks)
        return self._validation_tokens() + _PROTOTYPE_TOKENS + in_whole

    def _fit_head(self) -> bool:
        """Fit the last layer on the frozen encoder's vectors, so that a random head's gradients do not wreck them."""
        logger.info("Fitting the head on the frozen encoder.")
        fitter = HeadFitter(self._plan, self._context)
        try:
            head = fitter.fit(fitter.sample_for_fine_tuning(self._rows))
        except Interrupted:
            return False
        self._network.get_layer("logits").set_weights([head.kernel, head.bias])
        fitter.encoder.close()
        return True

    def _output(self, stop: Stop) -> TrainerOutput:
        plan, loop = self._plan, self.loop
        if not loop.position.epoch or (stop.failed and not loop.position.learned_epochs):
            return TrainerOutput(stop)
        if plan.initialization.encoder:
            # What the steps have freed is as much as the copies below take.
            return_freed_memory()
        if self._update:
            self._finish_update(self._update)
        elif "solved_buckets" in self._architecture and stop.ended_well:
            self._add_linear_branch(self._architecture["solved_buckets"])
        weights = weight_arrays(self._network)
        settings = plan.settings.model_copy(
            update={"max_steps": loop.settings.max_steps, "max_length": self._tokenizer.truncation.max_length}
        )
        member = Member(settings, self._tokenizer, weights, self._architecture)
        engine = self._float32_engine(member)
        logits = self._validation_logits(engine)
        if not all(np.isfinite(array).all() for array in [*logits, *weights.values()]):
            return TrainerOutput(stop if stop.failed else OVERFLOW)

        vectors_of = self._vector_source(member, engine)
        if not plan.initialization.encoder:
            member = replace(member, summary=self._token_summary(weights))
        elif stop.ended_well:
            count = int(_PROTOTYPE_TOKENS / self._store.lengths(self._rows).mean())
            sample, groups = rows_to_summarize(plan, self._rows, count)
            summary = VectorSummary.of(vectors_of(sample), groups).arrays()
            member = replace(member, prototypes=fit_prototypes(plan, sample, count, vectors_of), summary=summary)
        device, fallbacks = self._device.description, self._recovery.fallback.moves
        return TrainerOutput(
            stop,
            members=[member],
            engines=[engine],
            logits=logits,
            side_logits=[raw_logits(member, engine, texts)[0]] if logits and (texts := plan.side_texts(0)) else [],
            remoteness=validation_remoteness(plan, member.prototypes, vectors_of) if logits else None,
            rows=self._rows,
            seconds=self._run_clock.elapsed,
            findings=[*self._device.findings, *self._findings, *loop.findings],
            details=TrainerDetails(
                epochs_run=loop.position.epoch,
                best_epoch=loop.best_epoch,
                device=f"{device}, then CPU" if "cpu" in fallbacks else device,
                fallbacks=fallbacks,
                history=loop.position.stored_history(),
            )
            | (TrainerDetails(branch_shares=self._shares) if self._shares else TrainerDetails()),
            chose=["the best epoch"] if loop.position.epoch > 1 else [],
            models_compared=epochs_compared(loop.position.epoch) if logits else 1,
            retention=self._update.retention if self._update else None,
        )

    def _vector_source(self, member: Member, engine: KerasEngine) -> Callable[[np.ndarray], np.ndarray]:
        """What the trained encoder's head reads for rows of the plan. Each is computed once, from any kept states."""
        known: dict[int, np.ndarray] = {}

        @cache
        def above_states() -> KerasEngine:
            network = self._network
            return KerasEngine(from_frozen_states(network, network.get_layer("logits").input), self._recovery)

        def vectors_of(rows: np.ndarray) -> np.ndarray:
            if len(new := np.setdiff1d(rows, list(known))):
                if isinstance(self._store, StoreWithStates):
                    vectors = above_states().logits(replace(self._store, pooling=MEAN), new)
                else:
                    vectors = logits_and_vectors(member, engine, self._plan.texts_of(new))[1]
                known.update(zip(new.tolist(), vectors, strict=True))
            return np.array([known[row] for row in rows.tolist()])

        return vectors_of

    def _token_summary(self, weights: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        (sample, groups), update = rows_to_summarize(self._plan, self._rows), self._update
        features = token_features(self._store, sample, self._tokenizer.vocabulary_size, branch_norms(weights))
        if update is None:
            return network_summary(features, groups, weights, self._shares or USUAL_SHARES * len(self._plan.by_target))
        refuse_relabelling(self._plan, update.summary.groups, update.summary.means, groups, features)
        return network_summary(features, groups, weights, update.shares, update.summary)

    def _finish_update(self, update: NetworkUpdate) -> None:
        update.finish(self._rows)
        if self._validation:
            # Those of the epochs leave out the branch.
            self._validation.logits_by_epoch = {}

    def _add_linear_branch(self, buckets: int) -> None:
        logger.info("Fitting the linear branch, which the scores of the epochs leave out.")
        # The network is done, so an interruption would only lose it.
        context = replace(self._context, interrupted=lambda: False)
        branch = solve_branch(self._plan, context, self._tokenizer, self._store, self._rows, buckets)
        clear_branch(self._network)
        alone = next(iter(self._validation_logits(self._engine)), None)
        is_usable = alone is not None and np.isfinite(alone).all()
        self._shares = self._shares or branch_shares(self._plan, alone if is_usable else None, branch)
        add_branch(self._network, branch, shares := for_each_logit(self._plan, self._shares))
        if self._validation and alone is not None:
            together = shares[0] * alone + shares[1] * branch.logits[self._plan.validation_rows]
            self._validation.logits_by_epoch = {self.loop.best_epoch: together.astype(np.float32)}

    def _float32_engine(self, member: Member) -> KerasEngine:
        """An engine that computes as the saved model will, also after training in mixed precision."""
        if compute_type(self._plan.settings) == "float32":
            return self._engine
        network = restored_network(member, len(self._plan.space.classes), self._context.user.builder)
        return KerasEngine(network, self._default_recovery(network))

    def _validation_logits(self, engine: KerasEngine) -> list[np.ndarray]:
        """The logits of the final weights: the best epoch's, unless a user's callback may have changed the weights."""
        if self._validation is None:
            return []
        kept = self._validation.logits_by_epoch.get(self.loop.best_epoch)
        is_current = kept is not None and engine is self._engine and not self._context.user.callbacks
        all_current = all(self._context.group.gather(is_current))
        return [kept if all_current and kept is not None else self._validation.logits(engine)]

    def _default_recovery(self, network: keras.Model) -> Recovery:
        heartbeat, worker_count = self._context.progress.heartbeat, self._context.group.size
        return Recovery.for_network(network, self._plan.settings, heartbeat=heartbeat, worker_count=worker_count)

    def _depends_on_padding(self) -> bool:
        def logits(inputs: dict[str, np.ndarray]) -> np.ndarray:
            return self._recovery.run(np.ones(1), lambda _: self._engine.call(inputs))

        inputs = self._store.padded(self._rows[:1])
        alone, padded = (
            logits(inputs),
            logits({name: np.pad(array, ((0, 0), (0, 32))) for name, array in inputs.items()}),
        )
        tolerance = 1e-3 if compute_type(self._plan.settings) == "float32" else 0.05
        return bool(np.abs(alone - padded).max() > tolerance * np.abs(alone).max() + 1e-7)

    def _fix_length(self) -> None:
        """Give every text one length, in training and ever after, so that none depends on the others in its batch."""
        free, longest = self._tokenizer, max(2, int(np.diff(self._store.offsets).max()))
        length = free.truncation.max_length if self._plan.base_model else longest
        logger.info("The network's results depend on padding, so every text is padded or cut to %d tokens.", length)
        truncation = replace(free.truncation, max_length=length)
        self._tokenizer = Tokenizer(free.definition, truncation, free.paired, free.pad_id, length)
        self._store = replace(self._store, padded_length=length)
        self._architecture = {**self._architecture, "padded_length": length}


def _validation_rows_and_as_many(plan: Plan) -> np.ndarray:
    """The others keep the network from leaning to the rows that it sees last."""
    new = np.setdiff1d(plan.labelled_rows, plan.training_rows)
    return np.union1d(new, np.random.default_rng(plan.settings.seed).permutation(plan.training_rows)[: len(new)])
