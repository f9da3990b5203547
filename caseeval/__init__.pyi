# The public names. `lazy_loader` reads this file too.
from . import graders as graders
from . import metrics as metrics
from .analysis.agreement import agreement as agreement
from .analysis.best import best as best
from .analysis.calibration import calibrate as calibrate
from .analysis.combine import combine as combine
from .analysis.comparison import compare as compare
from .analysis.leaderboard import leaderboard as leaderboard
from .analysis.pairwise import pairwise as pairwise
from .errors import InputError as InputError
from .errors import Invalid as Invalid
from .experiment import run as run
from .models import load_model as load_model
from .models.local import checkpoints as checkpoints
from .models.messages import Reply as Reply
from .models.messages import ToolCall as ToolCall
from .models.mock import Mock as Mock
from .models.model import Model as Model
from .pages import explore as explore
from .pages import write_report as write_report
from .pages.run_list import list_runs as list_runs
from .preprocess import check_call as check_call
from .preprocess import preprocess as preprocess
from .readers.tables import read_items as read_items
from .report.figures import save_figure as save_figure
from .report.tables import Table as Table
from .runs.items import grid as grid
from .runs.load import load_run as load_run
from .runs.stored import stored as stored
from .studies.benchmarks import evaluate as evaluate
from .studies.benchmarks import task as task
from .studies.decisions.decider import load_calibration as load_calibration

__version__: str
