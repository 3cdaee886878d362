import type { components } from './schema';

type Problem = Partial<components['schemas']['ProblemDetails']>;

export class ApiError extends Error {
  /** 0 if no answer came. */
  readonly status: number;
  readonly code: string;
  /** What is wrong with each field of the request, by the field's path. */
  readonly fields: Record<string, string>;
  /** All of the answer, for the members that only some codes have. */
  readonly problem: Problem;

  constructor(status: number, body: unknown) {
    const problem: Problem = typeof body === 'object' && body !== null ? body : {};
    super(problem.detail ?? `Margay answered with status ${status}.`);
    this.status = status;
    this.problem = problem;
    this.code = problem.code ?? 'unknown';
    this.fields = Object.fromEntries((problem.errors ?? []).map(({ field, detail }) => [field, detail]));
  }

  static unreachable(): ApiError {
    return new ApiError(0, { code: 'unreachable', detail: 'Margay cannot be reached. Check the connection.' });
  }

  static async read(response: Response): Promise<ApiError> {
    return new ApiError(response.status, await response.json().catch(() => null));
  }

  static from(error: unknown): ApiError {
    if (error instanceof ApiError) return error;
    return new ApiError(0, { detail: error instanceof Error ? error.message : String(error) });
  }
}
