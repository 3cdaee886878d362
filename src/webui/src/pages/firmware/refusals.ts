import type { ApiError } from '$lib/api';

const REFUSALS: Record<string, [title: string, advice: string] | undefined> = {
  not_a_bundle: ['This is not a firmware bundle', 'Choose a release’s .mfw file. A disk image is only for flashing.'],
  unsigned: ['This bundle is not signed', 'Only signed releases can be installed. Get it again from its publisher.'],
  wrong_key: [
    'This bundle is signed by a key that the box does not trust',
    'Check where it came from. If its publisher changed keys, first install the release that brings the new key.',
  ],
  altered: ['This bundle was changed after it was signed', 'It is damaged or was tampered with. Download it again.'],
  truncated: ['This bundle is incomplete', 'Its download or its upload ended early. Download it again.'],
  foreign_platform: ['This bundle is for another platform', 'Choose the file whose name has this box’s platform.'],
  too_large: ['This release does not fit in a slot', 'Make a backup, flash the release’s disk image, and restore.'],
  newer_format: ['This bundle’s format is too new for this box', 'Install a release in between first.'],
  busy: ['Another install is under way', 'Wait until it has ended.'],
  on_trial: [
    'The running release is still on trial',
    'The other slot is its way back. Wait for the verdict, or give the trial up.',
  ],
  io: ['The disk could not be written or read back', 'Try once more. If it fails again, the disk may be worn out.'],
  unreachable: ['The upload was cut off', 'Check the connection. Unless a slot above is armed, install it again.'],
};

export function explain(error: ApiError): { title: string; advice?: string } {
  const [title, advice] = REFUSALS[error.code] ?? ['The release was not installed'];
  return { title, advice };
}
