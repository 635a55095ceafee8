// Requests to the service. The token travels only in a header: never in an address or a cookie.

const KEY = "cldarknet-token";

export const token = {
  get: () => localStorage.getItem(KEY),
  set: (value) => localStorage.setItem(KEY, value),
  forget: () => localStorage.removeItem(KEY),
};

/** Returns the response, or throws an Error whose message is a sentence for the user. */
export async function call(path, { headers = {}, accepted = [], ...options } = {}) {
  if (token.get()) headers = { ...headers, Authorization: `Bearer ${token.get()}` };
  const response = await fetch(path, { headers, ...options }).catch(() => {
    throw new Error("The service does not answer.");
  });
  if (response.ok || accepted.includes(response.status)) return response;
  const { error } = await response.json().catch(() => ({}));
  throw new Error(error?.replace(/^the /, "The ") ?? `The service answered ${response.status}.`);
}

export const ask = async (path, options) => (await call(path, options)).json();

export const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));
