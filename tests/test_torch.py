"""Our modules against PyTorch's own."""

import copy
import io

import pytest
from cldarknet_prelu import PReLU

from cldarknet import CldarknetError, Network
from tests.support.builders import assert_close, cfg_text, write_model
from tests.support.twins import write_twin

pytestmark = pytest.mark.extended
torch = pytest.importorskip("torch")
ours = pytest.importorskip("cldarknet.torch")
nn, functional = torch.nn, torch.nn.functional


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_same(actual, expected, tolerance=1e-4):
    assert_close(*([t.detach().numpy() for t in one] for one in (actual, expected)), tolerance)


def results(model, parameters, sizes=((2, 6, 10), (5, 8, 6)), channels=3):
    """Outputs and gradients, with a call for each size before one backward pass."""
    generator = torch.Generator().manual_seed(1)
    xs = [torch.randn(n, channels, h, w, generator=generator).requires_grad_() for n, h, w in sizes]
    ys = [model(x) for x in xs]
    loss = sum((y * torch.randn(y.shape, generator=generator)).sum() for y in ys)
    return [*ys, *torch.autograd.grad(loss, [*xs, *parameters])]


def losses(model, parameters):
    """While it learns whether a picture's first or second channel is the brighter."""
    generator, history = torch.Generator().manual_seed(2), []
    optimiser = torch.optim.SGD(parameters, 0.05, momentum=0.9)
    for step in range(40):
        labels = torch.arange(8 - step % 2 * 2) % 2
        x = torch.randn(len(labels), 3, 6, 10, generator=generator)
        x += functional.one_hot(labels, 3)[..., None, None]
        history.append(functional.cross_entropy(model(x).flatten(1), labels))
        optimiser.zero_grad()
        history[-1].backward()
        optimiser.step()
    assert history[-1] < history[0] / 4
    return history


def small_model(activation):
    first, second = nn.Conv2d(3, 8, 3, padding=1), nn.Conv2d(8, 2, 1)
    return nn.Sequential(first, activation, second, nn.AdaptiveAvgPool2d(1))


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(
    "options",
    [
        {"kernel_size": (2, 3), "stride": (2, 1), "padding": (0, 2), "bias": False},
        {"kernel_size": (4, 2), "padding": "same", "groups": 2},
        {"kernel_size": 3, "dilation": 2, "padding": 2, "padding_mode": "reflect", "groups": 6},
    ],
)
def test_convolution(options):
    native, conv = nn.Conv2d(6, 6, **options), ours.Conv2d(6, 6, **options)
    conv.load_state_dict(native.state_dict())
    assert_same(*(results(m, m.parameters(), channels=6) for m in (conv, native)))


def test_a_small_model_matches_its_twin_and_trains():
    native, model = small_model(nn.PReLU(8)), small_model(ours.Custom(PReLU(), (8, 6, 10)))
    for place in (0, 2):
        model[place].load_state_dict(native[place].state_dict())
    parameters = list(model.parameters())
    assert ours.offload_convolutions(model) is model
    assert type(model[0]) is type(model[2]) is ours.Conv2d
    assert_same(results(model, parameters), results(native, native.parameters()))
    assert_same(losses(model, parameters), losses(native, native.parameters()))


def test_a_network_matches_its_twin_trains_and_is_saved(tmp_path):
    cfg, weights = write_twin(tmp_path)
    net = ours.Network(cfg, weights)
    p = {name: nn.Parameter(values.detach().clone()) for name, values in net.named_parameters()}
    mean, variance = (values.clone() for values in net.buffers())

    def native(x):
        x = functional.conv2d(x, p["weights_0"], padding=1)
        if net.training:  # PyTorch's own rolling variance would be the unbiased one
            mean.lerp_(x.detach().mean((0, 2, 3)), 0.01)
            variance.lerp_(x.detach().var((0, 2, 3), correction=0), 0.01)
        rolling = (None, None) if net.training else (mean, variance)
        x = functional.batch_norm(x, *rolling, p["scales_0"], p["biases_0"], net.training)
        x = functional.max_pool2d(functional.leaky_relu(x, 0.1), 2)
        x = x + functional.prelu(functional.conv2d(x, p["weights_2"], p["biases_2"]), p["slopes_3"])
        return functional.linear(x.mean((2, 3)), p["weights_6"], p["biases_6"])[..., None, None]

    pairs = (lambda x: net(x)[0], list(net.parameters())), (native, list(p.values()))
    for is_training in (False, True):
        net.train(is_training)
        assert_same(*(results(*pair) for pair in pairs))
    assert_same(*(losses(*pair) for pair in pairs))
    assert_same(net.buffers(), [mean, variance])

    net.eval().save_darknet(tmp_path / "new.weights")
    x = torch.randn(2, 3, 6, 10)
    (chances,) = Network(cfg, tmp_path / "new.weights").forward(x)
    assert_same([torch.from_numpy(chances)], [native(x).softmax(1)])


def test_one_of_two_heads_can_be_used(tmp_path):
    branch = "conv filters=6 activation=linear | yolo classes=1 anchors=4,4"
    net = ours.Network(
        *write_model(tmp_path, cfg_text(f"conv filters=8 | {branch} | route layers=0 | {branch}"))
    )
    _, second = net(torch.randn(2, 8, 6, 10))
    second.sum().backward()
    assert (net.biases_1.grad == 0).all()
    assert (net.biases_4.grad == 2 * 6 * 10).all()


def test_copies_and_other_kinds_of_tensor(tmp_path, device):
    net = ours.Network(*write_twin(tmp_path), device=device).eval()
    x, file = torch.randn(2, 3, 6, 10), io.BytesIO()
    expected = net(x)
    torch.save(net, file)
    file.seek(0)
    for other in (copy.deepcopy(net), torch.load(file, weights_only=False)):
        assert_same(other(x), expected, 0)
    with torch.inference_mode():
        assert_same(net(x.contiguous(memory_format=torch.channels_last)), expected, 0)
    assert_same(torch.compile(net, backend="eager")(x), expected, 0)
    assert net(x.bfloat16())[0].dtype == torch.bfloat16
    assert net(x[:0])[0].shape == (0, 2, 1, 1)


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
def test_refusals():
    conv, x = ours.Conv2d(8, 8, 1), torch.randn(2, 8, 6, 10)
    with pytest.raises(CldarknetError, match=r"floats, not torch\.uint8"):
        conv(x.byte())
    with pytest.raises(CldarknetError, match="floats, not ndarray"):
        conv(x.numpy())
    with pytest.raises(CldarknetError, match="not OrderedDict"):
        ours.offload_convolutions(conv.state_dict())
    for export in (torch.jit.trace, torch.export.export):
        with pytest.raises(CldarknetError, match="cannot be traced or exported"):
            export(conv, (x,))
    with pytest.raises(CldarknetError, match="no second derivatives"):
        torch.autograd.grad(conv(input=x).sum(), conv.weight, create_graph=True)


def test_what_is_not_swapped_is_named(caplog):
    model = nn.Sequential(nn.Conv2d(3, 3, 3, dilation=(1, 2)), nn.ConvTranspose2d(3, 3, 2))
    ours.offload_convolutions(model)
    assert type(model[0]) is nn.Conv2d
    assert "'0' stays with PyTorch: the dilation" in caplog.text
    assert "'1' stays with PyTorch: it is a ConvTranspose2d" in caplog.text
