"""The parameters that ask for derived features."""

from . import declare
from .declare import Parameter


def derive() -> Parameter:
    about = (
        "Features to compute, with semicolons between them, such as ndvi; nir_mean5; *_stddev7; "
        "red_entropy7; dem_slope. Indices: ndvi, evi, savi, ndwi, mndwi, ndmi, nbr, ndbi, ndre, "
        "bsi, brightness, greenness, wetness, and nd(a,b) of any two bands. After a band, an index "
        "or a pattern, with an odd window size: mean, stddev, and the textures contrast, "
        "dissimilarity, homogeneity, entropy, asm, energy, correlation, glcmmean and glcmvariance. "
        "After a band of heights: slope, northness, eastness and tpi."
    )
    return declare.text("DERIVE", "Derived features", about)


def band_roles() -> Parameter:
    about = (
        "Which band is which, by number or name, such as red=3; nir=4. It is needed only where "
        "names, wavelengths and colour tags do not tell. Add scale=0.0001; offset=-0.1 or the like "
        "to turn stored numbers into reflectance for the indices."
    )
    return declare.text("BAND_ROLES", "Band roles", about)
