"""The profile that a device's kernels are made with."""

from dataclasses import replace

from cldarknet.kernels.conv.engine import budget_of
from cldarknet.profiles.catalogue import load_profile
from cldarknet.profiles.profile import Profile
from cldarknet.runtime.device import Device


def profile_for(device: Device) -> Profile:
    profile = load_profile(device.profile, device.vector_width)
    if profile.engine_budget:
        return replace(profile, engine_budget=budget_of(device, profile.engine_budget))
    return profile
