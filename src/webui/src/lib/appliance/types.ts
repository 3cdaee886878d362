import type { Schemas } from '$lib/api';

/** As the API gives it, with every default filled in. */
type Full<T> = T extends object ? { [Key in keyof T]-?: Full<T[Key]> } : T;

export type System = Schemas['SystemStatus'];
export type Settings = Full<Schemas['SystemSettings']>;
export type SettingsState = Schemas['SystemSettingsState'];
export type Route = Settings['management']['routes'][number];
export type TrafficPort = Settings['traffic']['ports'][number];
export type Firmware = Schemas['Firmware'];
export type Slot = Firmware['slots'][number];
