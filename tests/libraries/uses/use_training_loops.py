"""lightning, torchmetrics, skorch, tensorboard and opacus."""

import io
import pickle

import lightning
import numpy as np
import opacus
import skorch
import torch
import torchmetrics
from lightning.pytorch import callbacks, loggers
from PIL import Image
from sklearn.model_selection import GridSearchCV
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.tensorboard import SummaryWriter


def samples():
    x = torch.randn(48, 5)
    return x, x[:, :3].argmax(1)


def network(width=8):
    return nn.Sequential(nn.Linear(5, width), nn.Tanh(), nn.Dropout(0.1), nn.Linear(width, 3))


class Classifier(lightning.LightningModule):
    def __init__(self, rate=0.05):
        super().__init__()
        self.save_hyperparameters()
        self.example_input_array = ((torch.zeros(2, 5),),)
        self.layers, self.accuracy = network(), torchmetrics.Accuracy("multiclass", num_classes=3)

    def forward(self, batch):
        return self.layers(batch[0])

    def training_step(self, batch):
        self.log("loss", loss := nn.functional.cross_entropy(self(batch), batch[1]), on_epoch=True, prog_bar=True)
        return loss

    def validation_step(self, batch):
        self.accuracy(self(batch), batch[1])
        self.log("accuracy", self.accuracy)

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), self.hparams.rate)
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.8)]


def use_lightning():
    loader = DataLoader(TensorDataset(*samples()), 16, shuffle=True)
    saver = callbacks.ModelCheckpoint("saved", monitor="accuracy", mode="max", save_last=True)
    watchers = [saver, callbacks.EarlyStopping("accuracy", mode="max"), callbacks.LearningRateMonitor()]
    trainer = lightning.Trainer(max_epochs=2, callbacks=watchers, gradient_clip_val=1.0, log_every_n_steps=1)
    trainer.fit(model := Classifier(), loader, loader)
    yield model.state_dict(), trainer.validate(model, loader), trainer.callback_metrics
    yield lightning.pytorch.utilities.model_summary.ModelSummary(model).total_flops
    yield Classifier.load_from_checkpoint(saver.best_model_path).state_dict()
    trainer = lightning.Trainer(max_epochs=4, logger=loggers.CSVLogger("."), accumulate_grad_batches=2)
    trainer.fit(model := Classifier(), loader, ckpt_path=saver.last_model_path)
    yield model.state_dict(), trainer.global_step, trainer.predict(model, loader)
    extras = [callbacks.StochasticWeightAveraging(0.01, 1, 1), callbacks.ModelPruning("l1_unstructured", amount=0.1)]
    lightning.Trainer(max_epochs=2, callbacks=extras, profiler="pytorch").fit(model := Classifier(), loader)
    yield model.state_dict()


def use_fabric():
    fabric, (x, y) = lightning.Fabric(), samples()
    with fabric.init_module():
        model = network()
    model, optimizer = fabric.setup(model, torch.optim.SGD(model.parameters(), 0.1, 0.9))
    for batch in fabric.setup_dataloaders(DataLoader(TensorDataset(x, y), 16)):
        optimizer.zero_grad()
        fabric.backward(nn.functional.cross_entropy(model(batch[0]), batch[1]))
        optimizer.step()
    fabric.save("state.ckpt", {"model": model, "optimizer": optimizer})
    return fabric.load("state.ckpt")["model"]


def use_torchmetrics():
    names = "Accuracy F1Score AUROC AveragePrecision ConfusionMatrix CalibrationError MatthewsCorrCoef CohenKappa"
    metrics = torchmetrics.MetricCollection(
        [getattr(torchmetrics, name)("multiclass", num_classes=3) for name in names.split()]
    )
    for _ in range(3):
        yield metrics(torch.randn(20, 3).softmax(1), torch.randint(3, (20,)))
    yield pickle.loads(pickle.dumps(metrics)).compute()
    x, y = torch.randn(2, 30)
    for name in ("MeanSquaredError", "R2Score", "PearsonCorrCoef", "SpearmanCorrCoef", "KendallRankCorrCoef"):
        yield getattr(torchmetrics, name)()(x, y)
    yield torchmetrics.image.StructuralSimilarityIndexMeasure(data_range=1.0)(*torch.rand(2, 2, 3, 16, 16))
    yield torchmetrics.retrieval.RetrievalNormalizedDCG()(x, y > 0, indexes=torch.arange(30) % 3)
    yield torchmetrics.text.Perplexity()(torch.randn(2, 4, 6), torch.randint(6, (2, 4)))


def use_skorch():
    x, y = (each.numpy() for each in samples())
    extras = [skorch.callbacks.Checkpoint(), skorch.callbacks.LRScheduler("StepLR", step_size=1, gamma=0.9)]
    net = skorch.NeuralNetClassifier(
        network(), criterion=nn.CrossEntropyLoss, max_epochs=3, lr=0.1, batch_size=16, callbacks=extras, verbose=0
    )
    yield net.fit(x, y).history[:, "valid_loss"], pickle.loads(pickle.dumps(net)).predict_proba(x)
    net.load_params(checkpoint=extras[0])
    yield GridSearchCV(net, {"lr": [0.01, 0.3]}, cv=2).fit(x, y).cv_results_["mean_test_score"]


def use_tensorboard():
    with SummaryWriter("log") as writer:
        for step in range(3):
            writer.add_scalar("loss", torch.rand((), requires_grad=True), step)
            writer.add_histogram("weights", torch.arange(-20.0, 50) * (step + 1), step, max_bins=(None, 30, None)[step])
        writer.add_scalars("both", {"a": 1, "b": np.float32(2)}, 1)
        writer.add_image("pictures", torch.rand(3, 4, 5), 0)
        writer.add_image("pictures", torch.randint(256, (4, 5), dtype=torch.uint8), 1, dataformats="HW")
        writer.add_images("pictures", torch.rand(11, 1, 4, 5), 2)
        writer.add_text("note", "één\ntwee", 4)
        writer.add_audio("sound", torch.rand(1, 50) - 0.5, 0, 8000)
        writer.add_pr_curve("curve", torch.rand(40) > 0.5, torch.rand(40), 0, 11)
        writer.add_pr_curve_raw("counted", *torch.rand(6, 5), num_thresholds=5)
        writer.add_tensor("values", torch.rand(2, 3))
        writer.add_custom_scalars({"page": {"lines": ["Multiline", ["loss"]], "band": ["Margin", list("abc")]}})
        writer.add_hparams({"rate": 0.1, "kind": "a", "flag": True}, {"score": 0.5}, run_name="settings")
        writer.add_embedding(torch.rand(5, 2), list("abcde"), torch.rand(5, 3, 2, 2), 7)
    log, both, settings = (EventAccumulator(f"log/{run}").Reload() for run in ("", "both_b", "settings"))
    yield [
        (each.step, each.value) for each in [*log.Scalars("loss"), *both.Scalars("both"), *settings.Scalars("score")]
    ]
    yield [list(vars(each.histogram_value).values()) for each in log.Histograms("weights")]
    yield [np.array(Image.open(io.BytesIO(each.encoded_image_string))) for each in log.Images("pictures")]
    yield log.Tensors("note/text_summary")[0].tensor_proto.string_val[0], log.Audio("sound")[0].encoded_audio_string
    yield np.array([log.PluginTagToContent("pr_curves")["curve"]]), sorted(settings.PluginTagToContent("hparams"))
    yield make_ndarray(log.Tensors("curve")[0].tensor_proto), np.loadtxt("log/00007/default/tensors.tsv")
    yield [make_ndarray(log.Tensors(tag)[0].tensor_proto) for tag in ("counted", "values")]
    yield log.Tensors("custom_scalars__config__")[0].tensor_proto.string_val[0]
    yield np.array(Image.open("log/00007/default/sprite.png"))


def use_opacus():
    for mode in ("hooks", "functorch", "ghost"):
        layers = [nn.Conv1d(1, 4, 3), nn.BatchNorm1d(4), nn.Flatten(), nn.LayerNorm(12), nn.Linear(12, 3)]
        model, (x, y) = opacus.validators.ModuleValidator.fix(nn.Sequential(*layers)), samples()
        engine, criterion = opacus.PrivacyEngine(), nn.CrossEntropyLoss()
        model, optimizer, *private_criterion, loader = engine.make_private(
            module=model,
            optimizer=torch.optim.SGD(model.parameters(), 0.1),
            criterion=criterion,
            data_loader=DataLoader(TensorDataset(x[:, None], y), 12),
            noise_multiplier=1.1,
            max_grad_norm=1.0,
            grad_sample_mode=mode,
        )
        for inputs, labels in loader:
            optimizer.zero_grad()
            [*private_criterion, criterion][0](model(inputs), labels).backward()
            optimizer.step()
        yield model.state_dict(), engine.get_epsilon(1e-5)
    words = opacus.GradSampleModule(nn.Sequential(nn.Embedding(9, 4), opacus.layers.DPLSTM(4, 3, batch_first=True)))
    words(torch.randint(9, (2, 5)))[0].sum().backward()
    yield [parameter.grad_sample for parameter in words.parameters()]
