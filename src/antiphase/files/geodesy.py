"""Latitude and longitude as metres."""

import numpy as np

from antiphase.checks import Samples

EQUATORIAL_RADIUS, ECCENTRICITY_SQUARED = 6_378_137.0, 6.69437999014e-3  # WGS 84


def east_north_up(places: Samples) -> Samples:
    """Rows of latitude, longitude (degrees) and height (m), as metres east, north and up from their centre.

    The places are projected on the plane that touches the ellipsoid at their centre. Up is the height as
    given, so that a level array stays flat.

    >>> east_north_up(np.array([[0, 179.999, 5], [0, -179.999, 7]])).round(2) + 0
    array([[-111.32,    0.  ,   -1.  ],
           [ 111.32,    0.  ,    1.  ]])
    """
    latitude, longitude = np.radians(places[:, :2].T)
    normals = np.c_[
        np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)
    ]
    radii = EQUATORIAL_RADIUS / np.sqrt(1 - ECCENTRICITY_SQUARED * normals[:, 2:] ** 2)
    points = radii * normals * [1, 1, 1 - ECCENTRICITY_SQUARED]
    up = normals.sum(axis=0) / np.linalg.norm(normals.sum(axis=0))
    meridian = np.arctan2(up[1], up[0])
    east = np.array([-np.sin(meridian), np.cos(meridian), 0])
    local = np.c_[points @ east, points @ np.cross(up, east), places[:, 2]]
    return np.asarray(local - local.mean(axis=0))
