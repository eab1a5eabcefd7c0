"""Each colour has one meaning, in the reports and the viewer alike."""

#: Rain that is predicted, measured or given as an input: the mm/h at which each shade begins.
RAIN = {
    0.03: "#dbe9f6",
    0.1: "#b3d3ec",
    0.3: "#82b8df",
    1: "#4f9bd0",
    3: "#2573b8",
    10: "#0b4a94",
    30: "#061f4d",
}
RAIN_LINE = RAIN[3]
#: Any other quantity, from low to high.
NEUTRAL = ("#ffffff", "#9a9a9a", "#1a1a1a")
LESS_RAIN, MORE_RAIN = "#762a83", "#1b7837"
#: Red also marks a curve that goes against physics: red always means a fault of the model.
LESS_ERROR, FAULT = "#00838f", "#c62828"
SIGNED = {
    "prediction": (LESS_RAIN, "#ffffff", MORE_RAIN),
    "error": (LESS_ERROR, "#ffffff", FAULT),
}
