from margay_mgmt.core.jobs import Job
from margay_mgmt.files.lending import LOAN_SECONDS, end_loans
from margay_mgmt.files.service import drop_unnamed
from margay_mgmt.files.syncing import sync, withdraw_unnamed

JOBS = [
    Job("files.drop", 3600, drop_unnamed),
    Job("files.end_loans", LOAN_SECONDS, end_loans),
    Job("files.sync", 3, sync),
    Job("files.withdraw", 3600, withdraw_unnamed),
]
