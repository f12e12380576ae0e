"""Schedulers and optimizers that are modelled on PyTorch's find the private names that those use."""

import pytest
from agreement import assert_same_results

import gradsmith


def test_a_plateau_scheduler_goes_through_its_overridden_methods():
    def program(t):
        seen = []

        class Restarting(t.optim.lr_scheduler.ReduceLROnPlateau):
            def _is_better(self, a, best):
                return super()._is_better(round(a), best)

            def _reduce_lr(self, epoch):
                super()._reduce_lr(epoch)
                self._reset()
                seen.append(epoch)

        scheduler = Restarting(t.optim.SGD([t.ones(1)], lr=1.0), factor=0.5, patience=0)
        for metric in (3.0, 2.8, 5.0, 4.0, 4.0):
            scheduler.step(metric)
            seen.append(scheduler.get_last_lr())
        return seen

    assert_same_results(program)


def test_get_lr_can_warn_when_step_is_not_calling():
    schedulers = gradsmith.optim.lr_scheduler

    class Halved(schedulers.LRScheduler):
        def get_lr(self):
            schedulers._warn_get_lr_called_within_step(self)
            return [rate / 2 for rate in self.base_lrs]

    with pytest.warns(UserWarning, match="get_last_lr") as caught:
        scheduler = Halved(gradsmith.optim.SGD([gradsmith.ones(1)], lr=1.0))
        with schedulers._enable_get_lr_call(scheduler):
            assert scheduler.get_lr() == [0.5]
        scheduler.get_lr()
    assert len(caught) == 1


def test_a_step_may_begin_with_the_check_for_graph_capture():
    def program(t):
        class Halving(t.optim.Optimizer):
            def step(self):
                self._cuda_graph_capture_health_check()
                self._accelerator_graph_capture_health_check()
                return [parameter.mul_(0.5) for parameter in self.param_groups[0]["params"]]

        return Halving([t.ones(1)], {}).step()

    assert_same_results(program)
