"""A campaign's measurements as an xarray Dataset."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .campaign import Campaign


def dataset(campaign: "Campaign") -> Any:
    import xarray  # a slow import

    def column(values: Any, **attributes: str) -> Any:
        return xarray.Variable("measurement", values, attributes)

    coordinates = {
        axis.name: column([axis.value(number) for number in numbers], units=axis.units)
        for axis, numbers in zip(campaign.axes, campaign.x.T, strict=True)
    }
    for name, labels in (("branch", campaign.branches), ("mode", campaign.modes)):
        if any(labels):
            coordinates[name] = column(labels)
    if campaign.abscissa is not None:
        coordinates["abscissa"] = ("abscissa", campaign.abscissa, {"long_name": campaign.abscissa_label})
    variables = {name: column(v) for name, v in ({"value": campaign.values()} | campaign.outcomes()).items()}
    pattern = xarray.Variable(("measurement", "abscissa"), campaign.y)
    about = {"title": campaign.title, "beam_time_s": campaign.spent_s}
    return xarray.Dataset({"pattern": pattern, **variables}, coordinates, about)
