// The example's service worker: it keeps a copy of all that the page fetches, and answers with that when offline.
// It covers only its own folder, which must hold both the page and src/worker.js.
self.onmessage = (event) => event.waitUntil(self.clients.claim());

self.onfetch = (event) => {
  const fresh = async () => {
    const [response, cache] = [await fetch(event.request), await caches.open("textclf")];
    if (response.ok) event.waitUntil(cache.put(event.request, response.clone()));
    return response;
  };
  event.respondWith(fresh().catch(async () => (await caches.match(event.request)) ?? Response.error()));
};
