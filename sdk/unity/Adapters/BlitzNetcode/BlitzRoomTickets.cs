using BlitzRelay.Ngo;
using Culvert.Networking;
using Unity.Netcode;
using UnityEngine;

namespace Culvert.Unity
{
    /// <summary>Put beside the Blitz Relay transport, it has the room's host get tickets from the relay, with no API key and no backend.</summary>
    /// <remarks>It calls port 7771 of the transport's relay, unless it is given a URL. A Relay Pipe's broker and region are then not used.</remarks>
    [AddComponentMenu("Culvert/Blitz Room Tickets")]
    [RequireComponent(typeof(BlitzRelayTransport))]
    public sealed class BlitzRoomTickets : MonoBehaviour, IHostedRoom
    {
        [SerializeField]
        [Tooltip("The relay's room API. Empty means port 7771 of the transport's relay.")]
        private string roomApiUrl = "";

        private PipeSession? session;
        private ITicketIssuer? issuer, previous;

        string IHostedRoom.RelayHost => Transport.GetRelayAddress();

        string IHostedRoom.Code => Transport.GetRoomCode();

        string IHostedRoom.HostToken => Transport.GetRoomHostToken();

        private BlitzRelayTransport Transport => GetComponent<BlitzRelayTransport>();

        // The transport's ids are the relay's, and 0 for the host. An unknown player gives -1, which the relay refuses.
        long IHostedRoom.VirtualClientId(ulong player) => unchecked((long)NetworkManager.Singleton.GetTransportIdFromClientId(player));

        private void OnEnable()
        {
            session = CulvertRuntime.Session;
            previous = session.Issuer;
            session.Issuer = issuer = new RoomIssuer(this, roomApiUrl);
        }

        private void OnDisable()
        {
            if (session != null && session.Issuer == issuer)
            {
                session.Issuer = previous;
            }
        }
    }
}
