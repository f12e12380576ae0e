"""A pickled DataLoader of the first release names its collate function here."""

from gradsmith.utils.data._utils.collate import default_collate as default_collate
from gradsmith.utils.data._utils.collate import default_convert as default_convert
