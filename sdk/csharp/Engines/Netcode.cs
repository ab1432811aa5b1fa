using System;
using System.Collections.Generic;
using UnityEngine;

// The members that the package uses, with the signatures of Netcode for GameObjects 1.11 and 2.1, and of Blitz Relay for NGO 1.0.1.
// Setters are public so that tests can play the library's part.
namespace Unity.Netcode
{
    public class NetworkManager : MonoBehaviour
    {
        public const ulong ServerClientId = 0;

        public static NetworkManager Singleton { get; } = new();

        public ulong LocalClientId { get; }

        public bool IsServer { get; }

        public bool IsClient { get; }

        public IReadOnlyDictionary<ulong, object> ConnectedClients { get; } = new Dictionary<ulong, object>();

        public bool StartHost() => false;

        public bool StartClient() => false;

        // This one came later, and is in the version that the Blitz transport needs.
        public ulong GetTransportIdFromClientId(ulong clientId) => clientId;
    }

    public sealed class NetworkObject : MonoBehaviour
    {
        public bool IsNetworkVisibleTo(ulong clientId) => true;
    }

    public abstract class NetworkBehaviour : MonoBehaviour
    {
        public NetworkManager NetworkManager => NetworkManager.Singleton;

        public NetworkObject NetworkObject => GetComponent<NetworkObject>();

        public bool IsSpawned { get; set; }

        public bool IsServer { get; set; }

        public bool IsClient { get; set; }

        public ulong OwnerClientId { get; set; }

        public ulong NetworkObjectId { get; set; }
    }

    public struct ServerRpcReceiveParams
    {
        public ulong SenderClientId;
    }

    public struct ServerRpcParams
    {
        public ServerRpcReceiveParams Receive;
    }

    public struct ClientRpcSendParams
    {
        public IReadOnlyList<ulong> TargetClientIds;
    }

    public struct ClientRpcParams
    {
        public ClientRpcSendParams Send;
    }

    [AttributeUsage(AttributeTargets.Method)]
    public sealed class ServerRpcAttribute : Attribute
    {
        public bool RequireOwnership;
    }

    [AttributeUsage(AttributeTargets.Method)]
    public sealed class ClientRpcAttribute : Attribute { }
}

namespace BlitzRelay.Ngo
{
    public sealed class BlitzRelayTransport : MonoBehaviour
    {
        public string GetRelayAddress() => "";

        public string GetRoomCode() => "";

        public string GetRoomHostToken() => "";
    }
}
