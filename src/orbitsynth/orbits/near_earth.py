"""SGP4 for periods under 225 minutes, compiled to vector instructions.

Screening spends most of its time here, and the `sgp4` package is several times slower and holds
the GIL. The equations and symbols are those of Spacetrack Report No. 3, with the
revisions of Vallado, Crawford, Hujsak and Kelso (2006). Lengths are in Earth radii and times in
minutes. The tests compare it with the `sgp4` package.
"""

import math

import numba
import numpy as np
from sgp4.earth_gravity import wgs72

from orbitsynth.arrays import Array, Floats

RADIUS_KM = wgs72.radiusearthkm
_KE = wgs72.xke
_J2 = wgs72.j2
_J4 = wgs72.j4
_J3_PER_J2 = wgs72.j3oj2
MAX_PERIOD_MIN = 225.0
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(9, -1, -1))
_COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in range(10, -1, -1))
_jit = numba.njit(cache=True, nogil=True, fastmath={"contract"}, error_model="numpy")


def compute_coefficients(elements: Floats) -> Array:
    """Return a record of SGP4's constants for each row of `elements`.

    The columns are mean motion (rev/day), e, i, node, perigee, mean anomaly (°) and B*.
    """
    kozai = elements[:, 0] * math.tau / 1440
    e = elements[:, 1]
    bstar = elements[:, 6]
    inclination, node, perigee, anomaly = np.radians(elements[:, 2:6].T)
    theta = np.cos(inclination)
    sine = np.sin(inclination)
    beta2 = 1 - e**2
    theta2 = theta**2
    legendre = 3 * theta**2 - 1
    a1 = (_KE / kozai) ** (2 / 3)
    k = 0.75 * _J2 * legendre / beta2**1.5
    delta = k / a1**2
    n = kozai / (1 + k / (a1 * (1 - delta / 3 - delta**2 - 134 / 81 * delta**3)) ** 2)
    a = (_KE / n) ** (2 / 3)

    perigee_km = (a * (1 - e) - 1) * RADIUS_KM
    s_km = np.clip(perigee_km - 78, 20, 78)
    s = 1 + s_km / RADIUS_KM
    xi = 1 / (a - s)
    eta = a * e * xi
    eta2 = eta**2
    e_eta = e * eta
    psi2 = np.abs(1 - eta**2)
    density = ((120 - s_km) / RADIUS_KM * xi) ** 4
    drag = bstar * density / psi2**3.5
    oblate = 0.375 * _J2 * xi / psi2 * legendre * (8 + 3 * eta2 * (8 + eta2))
    c1 = drag * n * (a * (1 + 1.5 * eta2 + e_eta * (4 + eta2)) + oblate)
    c3 = -2 * bstar * density * xi * _J3_PER_J2 * n * sine / e
    oblate = -3 * legendre * (1 - 2 * e_eta + eta2 * (1.5 - 0.5 * e_eta))
    oblate += 0.75 * sine**2 * (2 * eta2 - e_eta * (1 + eta2)) * np.cos(2 * perigee)
    shape = eta * (2 + eta2 / 2) + e * (0.5 + 2 * eta2) - _J2 * xi / (a * psi2) * oblate
    has_full_drag = perigee_km >= 220  # Below this, the higher-order drag terms are omitted.
    d2 = has_full_drag * 4 * a * xi * c1**2
    d3 = d2 * xi * c1 * (17 * a + s) / 3
    d4 = d2 * a * (xi * c1) ** 2 * (221 * a + 31 * s) / 6

    first = 1.5 * _J2 * n / (a * beta2) ** 2
    second = first * _J2 / (a * beta2) ** 2 / 32
    fourth = -15 / 32 * _J4 * n / (a * beta2) ** 4
    columns = {
        "n": n,
        "a": a,
        "e": e,
        "inclination": inclination,
        "theta": theta,
        "sine": sine,
        "node": node,
        "perigee": perigee,
        "anomaly": anomaly,
        "anomaly_rate": n
        + np.sqrt(beta2) * (first * legendre / 2 + second * (13 - 78 * theta2 + 137 * theta2**2)),
        "perigee_rate": first * (5 * theta2 - 1) / 2
        + second * (7 - 114 * theta2 + 395 * theta2**2)
        + fourth * (3 - 36 * theta2 + 49 * theta2**2),
        "node_rate": theta
        * (8 * second * (4 - 19 * theta2) + 2 * fourth * (3 - 7 * theta2) - first),
        "node_drag": -3.5 * beta2 * first * theta * c1,
        "perigee_drag": np.where(has_full_drag & (e > 1e-4), c3 * np.cos(perigee), 0.0),
        "anomaly_drag": np.where(has_full_drag & (e > 1e-4), -2 / 3 * density * bstar / e_eta, 0.0),
        "eta": eta,
        "cube": (1 + eta * np.cos(anomaly)) ** 3,
        "sin_anomaly": np.sin(anomaly),
        "c1": c1,
        "c4": 2 * n * drag * a * beta2 * shape,
        "c5": has_full_drag * 2 * drag * a * beta2 * (1 + 2.75 * (eta2 + e_eta) + e_eta * eta2),
        "d2": d2,
        "d3": d3,
        "d4": d4,
        "l3": has_full_drag * (d2 + 2 * c1**2),
        "l4": has_full_drag * (3 * d3 + c1 * (12 * d2 + 10 * c1**2)) / 4,
        "l5": has_full_drag
        * (3 * d4 + 12 * c1 * d3 + 6 * d2**2 + 15 * c1**2 * (2 * d2 + c1**2))
        / 5,
        "long_l": -_J3_PER_J2 / 4 * sine * (3 + 5 * theta) / np.maximum(1 + theta, 1.5e-12),
        "long_y": -_J3_PER_J2 / 2 * sine,
    }
    return np.asarray(
        np.rec.fromarrays(list(columns.values()), [(name, float) for name in columns])
    )


@_jit
def propagate_elements(terms: Array, objects: Array, minutes: Array, states: Array) -> None:
    """Fill `states` [rows, 6, times] for `minutes` [rows, times] since each object's epoch.

    `objects` are rows of `terms`. States are TEME km and km/s, or NaN where SGP4 reports an error.
    """
    scratch = np.empty((6, minutes.shape[1]))
    a = scratch[0]
    ax = scratch[1]
    ay = scratch[2]
    u = scratch[3]
    node = scratch[4]
    anomaly = scratch[5]
    for row in range(len(objects)):
        orbit = terms[objects[row]]
        _compute_secular_terms(orbit, minutes[row], a, ax, ay, u, node)
        _solve_kepler(ax, ay, u, anomaly)
        _apply_periodic_terms(orbit, a, ax, ay, anomaly, node, states[row])


@_jit
def _compute_secular_terms(
    orbit: Array, minutes: Array, a: Array, ax: Array, ay: Array, u: Array, node: Array
) -> None:
    """Write the mean elements at each time, including the long-period terms."""
    # Reading the record inside the loop makes SGP4 about 50% slower.
    n0 = orbit["n"]
    a0 = orbit["a"]
    e0 = orbit["e"]
    eta = orbit["eta"]
    cube = orbit["cube"]
    m0 = orbit["anomaly"]
    m_rate = orbit["anomaly_rate"]
    m_drag = orbit["anomaly_drag"]
    w0 = orbit["perigee"]
    w_rate = orbit["perigee_rate"]
    w_drag = orbit["perigee_drag"]
    node0 = orbit["node"]
    node_rate = orbit["node_rate"]
    node_drag = orbit["node_drag"]
    c1 = orbit["c1"]
    c4 = orbit["c4"]
    c5 = orbit["c5"]
    sin_m0 = orbit["sin_anomaly"]
    d2 = orbit["d2"]
    d3 = orbit["d3"]
    d4 = orbit["d4"]
    l3 = orbit["l3"]
    l4 = orbit["l4"]
    l5 = orbit["l5"]
    long_l = orbit["long_l"]
    long_y = orbit["long_y"]
    for k in range(len(minutes)):
        t = minutes[k]
        m = m0 + m_rate * t
        w = w0 + w_rate * t
        base = 1 + eta * _compute_sin_cos(m)[1]
        shift = w_drag * t + m_drag * (base * base * base - cube)
        e = e0 - c4 * t - c5 * (_compute_sin_cos(m + shift)[0] - sin_m0)
        axis_factor = 1 - t * (c1 + t * (d2 + t * (d3 + t * d4)))
        axis = a0 * axis_factor * axis_factor if (e < 1) & (e >= -0.001) else np.nan
        e = e if e > 1e-6 else 1e-6
        sin_w, cos_w = _compute_sin_cos(w - shift)
        per_p = 1 / (axis * (1 - e * e))
        a[k] = axis
        ax[k] = e * cos_w
        ay[k] = e * sin_w + per_p * long_y
        drag_longitude = n0 * t * t * (1.5 * c1 + t * (l3 + t * (l4 + t * l5)))
        angle = m + w + drag_longitude + per_p * long_l * e * cos_w
        u[k] = angle - math.tau * np.floor(angle / math.tau)
        node[k] = node0 + t * (node_rate + t * node_drag)


@_jit
def _solve_kepler(ax: Array, ay: Array, u: Array, anomaly: Array) -> None:
    for k in range(len(u)):
        anomaly[k] = u[k]
    for _ in range(10):
        unconverged_count = 0
        for k in range(len(u)):
            sin, cos = _compute_sin_cos(anomaly[k])
            step = (u[k] - ay[k] * cos + ax[k] * sin - anomaly[k]) / (1 - ax[k] * cos - ay[k] * sin)
            anomaly[k] += 0.95 if step > 0.95 else -0.95 if step < -0.95 else step
            unconverged_count += abs(step) > 1e-7  # The next step would be about its square.
        if unconverged_count == 0:
            break


@_jit
def _apply_periodic_terms(
    orbit: Array, a: Array, ax: Array, ay: Array, anomaly: Array, node: Array, states: Array
) -> None:
    inclination = orbit["inclination"]
    theta = orbit["theta"]
    sine = orbit["sine"]
    legendre = 3 * theta * theta - 1
    # In place, so that the compiler needs few aliasing checks to vectorise.
    speeds = states[3:5]
    for k in range(len(a)):
        sin, cos = _compute_sin_cos(anomaly[k])
        e_cos = ax[k] * cos + ay[k] * sin
        e_sin = ax[k] * sin - ay[k] * cos
        beta2 = 1 - ax[k] * ax[k] - ay[k] * ay[k]
        beta = np.sqrt(beta2)
        root_a = np.sqrt(a[k])
        a_over_r = 1 / (1 - e_cos)
        e_sin_ratio = e_sin / (1 + beta)
        sin_u = a_over_r * (sin - ay[k] - ax[k] * e_sin_ratio)
        cos_u = a_over_r * (cos - ax[k] + ay[k] * e_sin_ratio)
        sin_2u = 2 * sin_u * cos_u
        cos_2u = 1 - 2 * sin_u * sin_u
        per_p = 1 / (a[k] * beta2)
        k1 = _J2 / 2 * per_p
        k2 = _J2 / 2 * per_p * per_p
        r = a[k] * (1 - e_cos) * (1 - 1.5 * k2 * beta * legendre) + k1 / 2 * sine * sine * cos_2u
        speed = _KE * RADIUS_KM / 60 / root_a if r >= 1 else np.nan
        speed_correction = k1 * per_p * beta2
        speeds[0, k] = speed * (e_sin * a_over_r - speed_correction * sine * sine * sin_2u)
        speeds[1, k] = speed * (
            beta * a_over_r + speed_correction * (sine * sine * cos_2u + 1.5 * legendre)
        )
        sin, cos = _compute_sin_cos(-k2 / 4 * (7 * theta * theta - 1) * sin_2u)
        ax[k] = cos_u * cos - sin_u * sin
        ay[k] = sin_u * cos + cos_u * sin
        a[k] = r * RADIUS_KM if r >= 1 else np.nan
        node[k] += 1.5 * k2 * theta * sin_2u
        anomaly[k] = inclination + 1.5 * k2 * theta * sine * cos_2u
    x = states[0]
    y = states[1]
    z = states[2]
    for k in range(len(a)):
        x[k], y[k] = _compute_sin_cos(node[k])
        z[k], anomaly[k] = _compute_sin_cos(anomaly[k])
    for k in range(len(a)):
        sin_node = x[k]
        cos_node = y[k]
        sin_i = z[k]
        cos_i = anomaly[k]
        cos_u = ax[k]
        sin_u = ay[k]
        outward = speeds[0, k]
        forward = speeds[1, k]
        for first, along, across in (
            (0, a[k] * cos_u, a[k] * sin_u),
            (3, outward * cos_u - forward * sin_u, outward * sin_u + forward * cos_u),
        ):
            states[first, k] = along * cos_node - across * cos_i * sin_node
            states[first + 1, k] = along * sin_node + across * cos_i * cos_node
            states[first + 2, k] = across * sin_i


@numba.njit(fastmath={"contract"}, error_model="numpy", forceinline=True)
def _compute_sin_cos(angle: float) -> tuple[float, float]:
    """Evaluate Taylor series on ±π/2. A call to the C library would prevent vectorisation."""
    pi_multiples = np.floor(angle * (1 / math.pi) + 0.5)
    x = angle - pi_multiples * math.pi
    sign = 1 - 2 * (pi_multiples - 2 * np.floor(pi_multiples / 2))
    s = _SINE
    c = _COSINE
    y = x * x
    sin = (((s[0] * y + s[1]) * y + s[2]) * y + s[3]) * y + s[4]
    sin = ((((sin * y + s[5]) * y + s[6]) * y + s[7]) * y + s[8]) * y + s[9]
    cos = ((((c[0] * y + c[1]) * y + c[2]) * y + c[3]) * y + c[4]) * y + c[5]
    cos = ((((cos * y + c[6]) * y + c[7]) * y + c[8]) * y + c[9]) * y + c[10]
    return sign * sin * x, sign * cos
