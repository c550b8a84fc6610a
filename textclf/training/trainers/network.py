"""Trains one network on a plan, in the training loop."""

import copy
import logging
from dataclasses import replace
from typing import cast

import keras
import numpy as np

from textclf.budget import TimeBudget
from textclf.callbacks import ConvAlgorithmFallback
from textclf.devices.selection import Device
from textclf.findings import warn, warn_all
from textclf.networks.build import new_network, restored_network, set_initial_logits, weight_arrays
from textclf.networks.growing import carry_over
from textclf.networks.keras_engine import KerasEngine
from textclf.networks.recovery import Recovery
from textclf.runtime.members import logits_and_vectors
from textclf.runtime.prototypes import Prototypes
from textclf.runtime.records import TrainerDetails
from textclf.runtime.stored_model import Member
from textclf.stop import Stop
from textclf.text.batching import batch_count
from textclf.text.tokenizer import Tokenizer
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
from textclf.training.result import OVERFLOW, TrainerOutput
from textclf.training.trainers.fine_tuning import from_frozen_states, load_pretrained, rate_factors
from textclf.training.trainers.frozen_head import HeadFitter, shared_encoder
from textclf.training.trainers.linear_branch import (
    add_branch,
    branch_shares,
    change_branch,
    clear_branch,
    network_architecture,
    solve_branch,
)
from textclf.training.trainers.prototypes import fit_prototypes
from textclf.training.trainers.validation import ClassifierValidation

logger = logging.getLogger("textclf")

# The trained encoder reads this many once more, to place the training texts among its vectors.
_PROTOTYPE_TOKENS = 20_000


class NetworkTrainer:
    """Makes the tokenizer, the network and its loop. After a `first_fit`, it trains on the validation rows too.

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
    ) -> None:
        settings, task, user, refit = plan.settings, plan.task, context.user, first_fit is not None
        self._architecture = network_architecture(plan, context)
        self._shares = first_fit.get("branch_shares") if first_fit else None
        self._plan, self._context, self._device, self._run_clock = plan, context, device, run_clock
        self._rows = rows = plan.labelled_rows if refit else plan.training_rows
        self._tokenizer = tokenizer = plan.tokenizer(rows)
        self._store = tokenizer.encode(plan.texts)
        with computing_in(compute_type(settings)):
            network = new_network(settings, self._architecture, tokenizer, len(task.classes), user.builder)
        if user.builder is None:
            set_initial_logits(network, task.initial_logits(plan.targets[rows]))
        self._network, self._recovery = network, self._default_recovery(network)
        for callback in reversed(user.callbacks):
            if isinstance(callback, ConvAlgorithmFallback):
                self._recovery.fallback = callback
        self._engine, self._setup_clock = KerasEngine(network, self._recovery), TimeBudget()
        forward = self._without_frozen_blocks() if self._keeps_frozen_states() else network
        if "solved_buckets" in self._architecture and not len(plan.made_up_rows):
            forward = keras.Model(network.input, network.get_layer("logits").output)
        data: BatchSource
        if plan.stream:
            data = StreamedBatches(plan.stream, task, refit=refit)
        else:
            targets = plan.targets if plan.soft_targets is None else plan.soft_targets
            data = InMemoryBatches(
                store=self._store, rows=rows, targets=targets, weights=plan.weights, place=plan.place
            )
        self._findings = warn_all(tokenizer.truncation_findings(data.store.truncated_rows, len(data.store)))
        validates = not refit and len(plan.validation_rows) > 0
        scoring = self._engine if forward is network else KerasEngine(forward, self._recovery)
        self._validation = ClassifierValidation(plan, self._store, scoring, context.group) if validates else None
        self.loop = Loop(
            network=network,
            data=data,
            row_loss=make_row_loss(
                task, settings.label_smoothing, user.loss, weighted=bool(np.ptp(plan.weights[rows]))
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
        if user.builder is not None:
            self._check_padding()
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
        self._store = shared_encoder(self._plan, self._context).store_with_states()
        return from_frozen_states(self._network)

    def _initialize(self) -> bool:
        """Load pretrained weights, and fit the schedule to a search's allowance. False if that was interrupted."""
        plan, group = self._plan, self._context.group
        if plan.parent and (earlier := plan.initialization.earlier):
            tokens = cast(Tokenizer, earlier.tokenizer).vocabulary_size, self._tokenizer.vocabulary_size
            carry_over(self._network, earlier, plan.parent.columns, len(plan.task.classes), tokens)
        else:
            load_pretrained(self._network, plan.initialization, self._tokenizer)
        # Only the chief fits the head. The loop hands it to the other workers.
        if plan.initialization.encoder and not all(group.gather(not group.is_chief or self._fit_head())):
            return False
        if self._context.allowance:
            keep_within(self.loop, self._context.allowance, self._validation_tokens())
        else:
            self.loop.position.seconds += self._setup_clock.elapsed
        return True

    def _validation_tokens(self) -> int:
        return int(self._store.lengths(self._plan.validation_rows).sum()) if self._validation else 0

    def _fit_head(self) -> bool:
        """Fit the last layer on the frozen encoder's vectors, so that a random head's gradients do not wreck them."""
        logger.info("Fitting the head on the frozen encoder.")
        fitter = HeadFitter(self._plan, self._context)
        try:
            self._network.get_layer("logits").set_weights(fitter.fit(fitter.sample_for_fine_tuning(self._rows)))
        except Interrupted:
            return False
        fitter.encoder.close()
        return True

    def _output(self, stop: Stop) -> TrainerOutput:
        plan, loop = self._plan, self.loop
        if not loop.position.epoch or (stop.failed and not loop.position.learned_epochs):
            return TrainerOutput(stop)
        if "solved_buckets" in self._architecture and stop.ended_well:
            self._add_linear_branch(self._architecture["solved_buckets"])
        weights = weight_arrays(self._network)
        settings = plan.settings.model_copy(update={"max_steps": loop.settings.max_steps})
        member = Member(settings, self._tokenizer, weights, self._architecture)
        engine = self._float32_engine(member)
        logits = self._validation_logits(engine)
        if not all(np.isfinite(array).all() for array in [*logits, *weights.values()]):
            return TrainerOutput(stop if stop.failed else OVERFLOW)
        if plan.initialization.encoder and stop.ended_well:
            member = replace(member, prototypes=self._prototypes(engine))
        device, fallbacks = self._device.description, self._recovery.fallback.moves
        return TrainerOutput(
            stop,
            members=[member],
            engines=[engine],
            logits=logits,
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
        )

    def _prototypes(self, engine: KerasEngine) -> Prototypes | None:
        plan, member = self._plan, Member(self._plan.settings, self._tokenizer, {}, self._architecture)
        count = int(_PROTOTYPE_TOKENS / self._store.lengths(self._rows).mean())
        return fit_prototypes(
            plan, self._rows, count, lambda rows: logits_and_vectors(member, engine, plan.texts_of(rows))[1]
        )

    def _add_linear_branch(self, buckets: int) -> None:
        logger.info("Fitting the linear branch, which the scores of the epochs leave out.")
        # The network is done, so an interruption would only lose it.
        context = replace(self._context, interrupted=lambda: False)
        if len(self._plan.made_up_rows):
            change_branch(
                self._network,
                self._engine.logits(self._store, self._rows),
                self._plan,
                context,
                self._store,
                self._rows,
            )
            if self._validation:
                self._validation.logits_by_epoch = {}
            return
        branch = solve_branch(self._plan, context, self._tokenizer, self._store, self._rows, buckets)
        clear_branch(self._network)
        alone = next(iter(self._validation_logits(self._engine)), None)
        is_usable = alone is not None and np.isfinite(alone).all()
        self._shares = self._shares or branch_shares(self._plan, alone if is_usable else None, branch)
        add_branch(self._network, branch, self._shares)
        if self._validation and alone is not None:
            together = self._shares[0] * alone + self._shares[1] * branch.logits[self._plan.validation_rows]
            self._validation.logits_by_epoch = {self.loop.best_epoch: together.astype(np.float32)}

    def _float32_engine(self, member: Member) -> KerasEngine:
        """An engine that computes as the saved model will, also after training in mixed precision."""
        if compute_type(self._plan.settings) == "float32":
            return self._engine
        network = restored_network(member, len(self._plan.task.classes), self._context.user.builder)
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

    def _check_padding(self) -> None:
        """Warn if the user's network gives another result for a text that is padded."""

        def logits(inputs: dict[str, np.ndarray]) -> np.ndarray:
            return self._recovery.run(np.ones(1), lambda _: self._engine.call(inputs))

        inputs = self._store.padded(self._rows[:1])
        alone, padded = (
            logits(inputs),
            logits({name: np.pad(array, ((0, 0), (0, 32))) for name, array in inputs.items()}),
        )
        tolerance = 1e-3 if compute_type(self._plan.settings) == "float32" else 0.05
        if np.abs(alone - padded).max() > tolerance * np.abs(alone).max() + 1e-7:
            message = (
                "The builder's model gives another result when a text is padded, so a prediction will depend on the "
                "other texts in its batch. Pass padding_mask to every convolution, RNN and pooling layer."
            )
            self._findings.append(warn("padding_leak", message))
