"""Train the Fashion-MNIST network on several ranks: mpiexec -n 2 python examples/fashion_mnist_mpi.py"""

from fashion_mnist import count_correct, load_split, make_model, parse_options, train

import gradsmith as torch
from gradsmith import distributed
from gradsmith.nn.parallel import DistributedDataParallel
from gradsmith.utils.data import DataLoader, DistributedSampler


def main() -> None:
    options = parse_options(__doc__)
    distributed.init_process_group()
    rank, ranks = distributed.get_rank(), distributed.get_world_size()
    training, test = (load_split(options.data, split, options.limit) for split in ("train", "t10k"))

    torch.manual_seed(options.seed)
    model = DistributedDataParallel(make_model().to(options.device))
    share = max(1, options.batch_size // ranks)
    loader = DataLoader(training, share, sampler=DistributedSampler(training, seed=options.seed))
    train(model, loader, options.epochs, options.device, quiet=rank != 0)

    # A DistributedSampler would repeat some images to even the ranks out.
    correct = torch.as_tensor(
        count_correct(model, DataLoader(test, 250, sampler=range(rank, len(test), ranks)), options.device)
    )
    distributed.all_reduce(correct)
    if rank == 0:
        print(f"test accuracy: {correct.item() / len(test):.2%} of {len(test)} images, on {ranks} ranks")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
