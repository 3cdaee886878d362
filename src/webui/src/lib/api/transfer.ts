import { ApiError } from './error';
import { credentials, CSRF_HEADER, exchange, send } from './transport';

interface UploadOptions {
  /** Gets the share that was sent, from 0 to 1. */
  onProgress?: (share: number) => void;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

/** Sends a raw body and gives the JSON answer. `path` starts with /api/v1. */
export async function upload<T = unknown>(
  method: string,
  path: string,
  body: Blob,
  options: UploadOptions = {},
): Promise<T> {
  const response = await exchange(() => sendWithProgress(method, path, body, options));
  if (!response.ok) throw await ApiError.read(response);
  return JSON.parse((await response.text()) || 'null');
}

/** Saves an answer under the name that the API gives it. */
export async function download(path: string, init?: RequestInit): Promise<void> {
  const request = new Request(path, init);
  if (typeof init?.body === 'string' && !new Headers(init.headers).has('Content-Type')) {
    request.headers.set('Content-Type', 'application/json');
  }
  const response = await send(request);
  if (!response.ok) throw await ApiError.read(response);
  const named = /filename="?([^";]+)/.exec(response.headers.get('Content-Disposition') ?? '');
  saveFile(named?.[1] ?? new URL(request.url).pathname.replace(/.*\//, ''), await response.blob());
}

export function saveFile(name: string, content: Blob): void {
  const link = Object.assign(document.createElement('a'), { href: URL.createObjectURL(content), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

// fetch cannot report an upload's progress.
function sendWithProgress(method: string, path: string, body: Blob, options: UploadOptions): Promise<Response> {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open(method, path);
    const headers = new Headers({ 'Content-Type': 'application/octet-stream', [CSRF_HEADER]: credentials.csrf });
    for (const [name, value] of Object.entries(options.headers ?? {})) headers.set(name, value);
    headers.forEach((value, name) => request.setRequestHeader(name, value));
    request.upload.onprogress = ({ loaded, total }) => options.onProgress?.(total ? loaded / total : 0);
    request.onload = () => resolve(new Response(request.responseText || null, { status: request.status }));
    request.onerror = () => reject(new Error('The upload was cut off.'));
    request.onabort = () => reject(new DOMException('The upload was cancelled.', 'AbortError'));
    options.signal?.addEventListener('abort', () => request.abort());
    request.send(body);
  });
}
